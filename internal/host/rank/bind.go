package rank

import (
	"os"
	"runtime"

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
	if shares := cpus.Place(topology, allowed, near); shares != nil {
		return cpus.Bind(os.Getpid(), shares[r.Index])
	}
	return cpus.Bind(os.Getpid(), cpus.Overlapping(topology, allowed, near, r.Index))
}
