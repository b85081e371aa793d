package loadsensor

import (
	"cmp"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/login"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
)

// jobWatch checks that the running jobs are still confined.
type jobWatch struct {
	wait.Background
	unconfined atomic.Int64
	// searched are the jobs whose cgroups have been searched for, because they have no note.
	searched []spool.JobID
	// canConfine says that a trial has succeeded.
	canConfine  bool
	readingSSHD wait.Background
	sshd        atomic.Pointer[login.Service]
}

// confinement returns the load value. It tries a cgroup until that has worked once.
func (k *keeper) confinement(settings jobSettings) string {
	switch {
	case !k.underExecd:
		return ""
	case !k.hasCards():
		return attribute.ConfinementUntried
	case settings.confineOff:
		return attribute.ConfinementWaived
	case k.jobs.canConfine:
		return attribute.ConfinementWorks
	}
	_, err := k.host.TryConfinement(os.Getpid(), confine.Group.CheckSafeFromSystemd)
	if k.jobs.canConfine = err == nil; err == nil {
		return attribute.ConfinementWorks
	} else if settings.confineWaived {
		return attribute.ConfinementWaived
	}
	return text.Cut(hint.Line(err), 300)
}

func (k *keeper) confinesLogins() gpu.Reading[bool] {
	if !k.underExecd || !k.hasCards() {
		return gpu.Reading[bool]{}
	}
	// The line may name a program on a file server that hangs.
	k.jobs.readingSSHD.Start(50*time.Millisecond, func() {
		sshd := login.ReadService(login.ServiceFile)
		sshd.Confines = sshd.Confines && !login.SkipsPAM(login.ConfigFile)
		k.jobs.sshd.Store(&sshd)
	})
	sshd := cmp.Or(k.jobs.sshd.Load(), &login.Service{})
	return gpu.Reading[bool]{Value: sshd.Confines, Known: sshd.Exists}
}

// watchJobs deals with the jobs that have left their cgroups, and returns the number of those that are not confined.
func (k *keeper) watchJobs(grants []grant.Grant, devices []gpu.Device) int {
	waived := k.inventory.ConfineWaived
	if len(grants) == 0 {
		return 0
	}
	k.jobs.Start(200*time.Millisecond, func() {
		if k.underExecd {
			k.confineAgain(grants, waived)
			k.endTrespassers(grants, devices, waived)
		}
		var unconfined int64
		for _, g := range grants {
			if k.host.Incidents(g.JobID).Unconfined != "" {
				unconfined++
			}
		}
		k.jobs.unconfined.Store(unconfined)
	})
	return int(k.jobs.unconfined.Load())
}

// confinedJobs returns the jobs for which a cgroup was created.
func (k *keeper) confinedJobs(grants []grant.Grant) (confined []spool.JobID) {
	var unnoted []spool.JobID
	for _, g := range grants {
		if k.host.HasCgroupNote(g.JobID) {
			confined = append(confined, g.JobID)
		} else {
			unnoted = append(unnoted, g.JobID)
		}
	}
	notSearched := func(id spool.JobID) bool { return !slices.Contains(k.jobs.searched, id) }
	if !slices.ContainsFunc(unnoted, notSearched) {
		return confined
	}
	_ = k.host.Locked(lockTimeout, func() error {
		k.host.RestoreCgroupNotes()
		k.jobs.searched = slices.DeleteFunc(slices.Clone(unnoted), k.host.HasCgroupNote)
		return nil
	})
	for _, id := range unnoted {
		if k.host.HasCgroupNote(id) {
			confined = append(confined, id)
		}
	}
	return confined
}

// noteFailedCards records a failing card for its job's epilog, by when the card may have recovered.
func (k *keeper) noteFailedCards(grants []grant.Grant, devices []gpu.Device) {
	if !k.underExecd || len(devices) == 0 {
		return
	}
	for _, g := range grants {
		if failures := state.CardFailures(g, devices); failures != nil {
			_ = k.host.Locked(lockTimeout, func() error {
				k.host.NoteCardFaults(g.JobID, failures...)
				return nil
			})
		}
	}
}
