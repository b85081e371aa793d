package rank

import (
	"os"
	"runtime"

	"k8s.io/utils/cpuset"

	"gpusensor/internal/hardware/cpus"
)

// Bind binds this process to the rank's share of the launcher's CPUs. near has the NUMA nodes
// of each rank's GPUs. The caller stays locked to its thread, so that exec keeps the binding.
func (r Rank) Bind(topology cpus.Topology, near [][]int) error {
	runtime.LockOSThread()
	// Taking the launcher's CPUs first lets the kernel cut them down to this process's cpuset.
	if shared, err := cpus.Affinity(r.Launcher()); err == nil {
		_ = cpus.Bind(os.Getpid(), shared)
	}
	allowed, err := cpus.Affinity(0)
	if err != nil {
		return err
	}
	return cpus.Bind(os.Getpid(), CPUs(topology, allowed, near)(r.Index))
}

// CPUs returns a function that gives each rank's share of those that are allowed.
func CPUs(topology cpus.Topology, allowed cpuset.CPUSet, near [][]int) func(index int) cpuset.CPUSet {
	if shares := cpus.Place(topology, allowed, near); shares != nil {
		return func(index int) cpuset.CPUSet { return shares[index] }
	}
	return func(index int) cpuset.CPUSet { return cpus.Overlapping(topology, allowed, near, index) }
}
