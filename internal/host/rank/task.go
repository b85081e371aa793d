package rank

import (
	"errors"
	"fmt"
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
)

// Task is a part of a parallel job that qrsh -inherit has started on this host.
type Task struct {
	// InSight says that this process could read the task's grant, if it had one. It cannot in
	// a container, or on a host where neither the sensor nor a hook has run.
	InSight bool
	// CardsAreHeld says that other jobs have been granted some of the host's cards.
	CardsAreHeld bool
}

// FindTask returns the calling process's task. It asks the processes above it too, since a
// launcher may have replaced Grid Engine's variables with those of the master host.
func FindTask(runDir string) (Task, bool) {
	if host, err := state.Open(runDir); err == nil {
		if task, found := host.Spool.TaskOf(proc.Self()); found {
			grants, _, err := grant.List(host.Spool)
			held := err != nil || slices.ContainsFunc(grants, func(g grant.Grant) bool { return len(g.Units) > 0 })
			return Task{InSight: true, CardsAreHeld: held}, task.Parallel()
		}
	}
	for p, ok := proc.Self(), true; ok && !p.IsShepherd(); p, ok = proc.Read(p.Parent) {
		if task, found := spool.TaskAt(p.Variable("SGE_JOB_SPOOL_DIR")); found && task.Parallel() {
			return Task{}, true
		}
	}
	return Task{}, false
}

// WithoutGrant returns the GPUs of a task for which no grant was found. told is the rank's
// SGE_GPU: if that is set, a hook made the variables, and MPICH and Open MPI both copy them
// from the master host.
func (t Task) WithoutGrant(snapshot gpu.Snapshot, visible, told List) Supply {
	s, none := OfHost(snapshot, visible), Supply{visible: visible, ofJob: []string{"SGE_GPU="}}
	switch {
	case !told.Set:
		return s
	case len(snapshot.Devices) == 0 && (t.InSight || driver.Absent(snapshot)):
		return none
	case t.CardsAreHeld:
		none.Warning = errors.New("the job was granted no GPUs on this host, so its ranks get none; " +
			"an administrator can install the task wrapper with gpusensor setup")
		return none
	case t.InSight: // as for a job that has the whole host
		s.Warning = fmt.Errorf("the job was granted no GPUs on this host, so its ranks go by the master host's %s; "+
			"an administrator can install the task wrapper with gpusensor setup", visible)
	case s.Warning == nil:
		s.Warning = fmt.Errorf(
			"the job's grant on this host cannot be seen from here, and %s may be the master host's", visible)
	}
	return s
}
