package loadsensor

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/escape"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
)

// confineAgain gives each process that has left its job's cgroup a new one, inside the cgroup that
// it is in now. Whatever moved it there thus keeps its hold on it.
func (k *keeper) confineAgain(grants []grant.Grant, waived bool) {
	jobs := k.confinedJobs(grants)
	for range 3 { // a process may start another just before it is moved
		escapes := escape.Find(k.host, jobs)
		jobs = nil
		for _, found := range escapes {
			g := grants[slices.IndexFunc(grants, func(g grant.Grant) bool { return g.JobID == found.Job })]
			var failure error
			confine := func() error { failure = k.confineProcesses(g, found.Outside); return nil }
			if k.host.Locked(time.Second, confine) != nil {
				return // until the next report
			}
			if k.noteEscape(found, failure, g.ConfineRequired && !waived); failure == nil {
				jobs = append(jobs, found.Job)
			}
		}
		if jobs == nil {
			return
		}
	}
}

func (k *keeper) confineProcesses(g grant.Grant, pids []int) (failure error) {
	for _, pid := range pids {
		err := k.host.Confine(g, state.Confinement{PID: pid})
		if process, found := proc.Read(pid); err != nil && found && process.Lives() {
			failure = err
		}
	}
	return failure
}

// noteEscape records it once. It ends a job that could not be confined again, if confinement is required.
func (k *keeper) noteEscape(found escape.Escape, failure error, required bool) {
	end := failure != nil && required
	known := k.host.Incidents(found.Job)
	switch {
	case failure == nil && known.Escaped == "":
		k.host.Logf("job %s has left its cgroup, and is confined again: %s", found.Job, found.Cause)
		k.editIncidents(found.Job, func(incidents *state.Incidents) { incidents.Escaped = found.Cause })
	case failure != nil && (known.Unconfined == "" || end && !known.Ended):
		verdict := "can open other jobs' GPUs"
		if end {
			verdict = "is ended"
		}
		k.host.Logf("job %s %s, since it has left its cgroup and cannot be confined again: %s: %v",
			found.Job, verdict, found.Cause, failure)
		k.editIncidents(found.Job, func(incidents *state.Incidents) {
			incidents.Unconfined, incidents.Ended = found.Cause, end
		})
	}
	if end {
		for _, pid := range found.Processes {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

func (k *keeper) editIncidents(job spool.JobID, edit func(*state.Incidents)) {
	_ = k.host.Locked(time.Second, func() error { // or at the next report
		incidents := k.host.Incidents(job)
		edit(&incidents)
		k.host.SaveIncidents(job, incidents)
		return nil
	})
}

// endTrespassers kills the processes that have taken a card or an instance which is not their job's,
// while they were outside its cgroup, if confinement is required. A cgroup does not close what is open already.
func (k *keeper) endTrespassers(grants []grant.Grant, devices []gpu.Device, waived bool) {
	jobOf := k.host.JobFinder(grants)
	for _, g := range grants {
		cause := k.host.Incidents(g.JobID).Escaped
		if cause == "" || !g.ConfineRequired || waived {
			continue
		}
		for index := range devices {
			for _, pid := range beyondGrant(g, &devices[index]) {
				if origin, _ := jobOf(pid); origin.Job != g.JobID {
					continue
				}
				sentence := fmt.Sprintf("process %d was ended, since it used GPU %d, which is not the job's; %s", pid, index, cause)
				k.host.Logf("job %s: %s", g.JobID, sentence)
				k.editIncidents(g.JobID, func(incidents *state.Incidents) { incidents.Trespass = sentence })
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}

// beyondGrant returns the processes on the card, or on its instances, that the grant has no right to.
func beyondGrant(g grant.Grant, card *gpu.Device) (pids []int) {
	if card.UUID != "" && !g.Holds(card.UUID) {
		return card.Processes.Value
	}
	for _, instance := range card.Instances {
		covers := func(u grant.Unit) bool { return u.ID == instance.UUID || u.ID == card.UUID }
		if !slices.ContainsFunc(g.Units, covers) {
			pids = append(pids, instance.Processes.Value...)
		}
	}
	return pids
}
