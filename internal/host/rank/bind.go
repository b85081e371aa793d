package rank

import (
	"os"
	"runtime"

	"gpusensor/internal/hardware/cpus"
)

// Bind binds this process to the rank's share of the launcher's CPUs. With more ranks than
// CPUs, it binds to all that are near the rank's GPUs. The caller stays locked to its thread,
// so that exec keeps the binding.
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
	share := topology.Near(near[r.Index]).Intersection(allowed)
	if shares := cpus.Place(topology, allowed, near); shares != nil {
		share = shares[r.Index]
	}
	if share.IsEmpty() {
		return nil
	}
	return cpus.Bind(os.Getpid(), share)
}
