package state

import (
	"slices"
	"sync"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/proc"
)

// Holding is one job's unit on a card.
type Holding struct {
	Job   spool.JobID
	Owner string
	Unit  grant.Unit
	// UsedBytes is what the job's processes use of a share.
	UsedBytes gpu.Reading[uint64]
}

// Holdings returns what each of the card's holders has of it.
func (h Host) Holdings(card *Card) (holdings []Holding) {
	jobOf := h.JobFinder(card.Holders)
	for _, g := range card.Holders {
		for _, unit := range g.Units {
			if !card.has(unit) {
				continue
			}
			held := Holding{Job: g.JobID, Owner: g.Owner, Unit: unit}
			if unit.Share {
				_, held.UsedBytes = jobOf.Share(g.JobID, card.Processes, card.ProcessBytes)
			}
			holdings = append(holdings, held)
		}
	}
	return holdings
}

// Use returns who holds the card and what they have done with it, as that is reported.
func (h Host) Use(card *Card, activity Activity) attribute.Use {
	use := attribute.Use{Reason: card.OutOfService(), Slow: card.Slow, XIDs: card.XIDs}
	if card.Drain != nil {
		use.Drain = new(card.Drain.Account())
	}
	for _, i := range card.Instances {
		instance := attribute.Instance{Profile: i.Profile, GPUInstance: gpu.Known(uint64(i.GPUInstance))}
		if instance.UsedBytes, instance.TotalBytes = i.Memory(); i.SharesMemory() {
			instance.ComputeInstance = gpu.Known(uint64(i.ComputeInstance))
		}
		utilization := activity.Utilization(i.UUID)
		instance.Utilization = gpu.Reading[uint64]{Value: uint64(utilization.Value), Known: utilization.Known}
		use.Instances = append(use.Instances, instance)
	}
	for _, held := range h.Holdings(card) {
		holder := attribute.Holder{Job: held.Job.String(), User: held.Owner, UsedBytes: held.UsedBytes}
		isHeld := func(i gpu.Instance) bool { return i.UUID == held.Unit.ID }
		if at := slices.IndexFunc(card.Instances, isHeld); at >= 0 {
			holder.Instance = gpu.Known(uint64(at))
		} else if held.Unit.Share {
			holder.ShareBytes = gpu.Known(held.Unit.MemoryBytes)
		}
		if doing := activity.Of(held.Job, held.Unit.ID); doing.Idle && card.Lost.Code == 0 {
			holder.Idle = gpu.Known(max(activity.At.Sub(doing.QuietSince), 0))
		}
		use.Holders = append(use.Holders, holder)
	}
	return use
}

func (c *Card) has(unit grant.Unit) bool {
	if c.UUID == "" || unit.CardID() == "" {
		return unit.Card == c.Index
	}
	return unit.CardID() == c.UUID
}

// JobFinder returns a process's job, or the zero JobID, and whether the process can be seen.
type JobFinder func(pid int) (job spool.JobID, visible bool)

// JobFinder returns one that reads nothing until it is called. It remembers its answers, since the
// jobs on a shared card all ask about the same processes.
func (h Host) JobFinder(grants []grant.Grant) JobFinder {
	jobs, mounts := map[int]spool.JobID{}, sync.OnceValue(confine.ReadMounts)
	return func(pid int) (spool.JobID, bool) {
		if job, known := jobs[pid]; known {
			return job, true
		}
		process, visible := proc.Read(pid)
		if visible {
			jobs[pid], _ = h.JobOfProcess(process, grants, mounts())
		}
		return jobs[pid], visible
	}
}

// Share returns whether a job may have any of a card's processes, and how much memory they use.
// A process that cannot be seen may be any job's.
func (jobOf JobFinder) Share(job spool.JobID, pids gpu.Reading[[]int], bytes []uint64) (mayRun bool, used gpu.Reading[uint64]) {
	mayRun, used.Known = !pids.Known, pids.Known
	for i, pid := range pids.Value {
		switch owner, visible := jobOf(pid); {
		case !visible:
			mayRun, used.Known = true, false
		case owner == job && i < len(bytes):
			mayRun, used.Value = true, used.Value+bytes[i]
		case owner == job:
			mayRun, used.Known = true, false
		}
	}
	if !used.Known {
		used.Value = 0
	}
	return mayRun, used
}

// JobOfProcess finds a process's job: by its cgroup if that is the cgroup of one of the grants, and
// else by its shepherd or its group, both of which a process can lose. What a login uses of a shared
// card counts against its user's share.
func (h Host) JobOfProcess(process proc.Process, grants []grant.Grant, mounts confine.Mounts) (spool.JobID, bool) {
	for _, group := range mounts.Of(process.PID) {
		for _, g := range grants {
			if group.Obeys(h.CgroupName(g.JobID)) {
				return g.JobID, true
			}
		}
	}
	for _, g := range grants {
		if _, hasShare := g.Share(); hasShare && h.isInLogin(g.Owner, mounts.Of(process.PID)) {
			return g.JobID, true
		}
	}
	task, found := h.Spool.TaskOf(process)
	return task.Job, found
}
