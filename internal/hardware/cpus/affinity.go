package cpus

import (
	"errors"
	"fmt"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"
)

// Affinity returns the CPUs that a process may run on; pid 0 is the calling thread.
func Affinity(pid int) (cpuset.CPUSet, error) {
	mask := unix.NewCPUSet(Max)
	if err := unix.SchedGetaffinityDynamic(pid, mask); err != nil {
		return cpuset.New(), fmt.Errorf("cannot read the CPU affinity: %w", err)
	}
	var members []int
	for cpu, count := 0, mask.Count(); len(members) < count; cpu++ {
		if mask.IsSet(cpu) {
			members = append(members, cpu)
		}
	}
	return cpuset.New(members...), nil
}

// Bind binds every thread of a process to those CPUs of the set that its cpuset cgroup allows.
func Bind(pid int, set cpuset.CPUSet) error {
	threads, err := procfs.AllThreads(pid)
	for _, thread := range threads {
		if err := bind(thread.PID, set); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return err
}

// BindThread is Bind for the calling thread, and so for the processes that it starts.
func BindThread(set cpuset.CPUSet) error { return bind(0, set) }

func bind(thread int, set cpuset.CPUSet) error {
	mask := unix.NewCPUSet(Max)
	for _, cpu := range set.UnsortedList() {
		mask.Set(cpu)
	}
	if err := unix.SchedSetaffinityDynamic(thread, mask); err != nil {
		return fmt.Errorf("cannot bind to CPUs %s: %w", set, err)
	}
	return nil
}
