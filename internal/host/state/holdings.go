package state

import (
	"cmp"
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
	// UsedBytes is what the job's processes use of a share, with its part of what the owner's logins use.
	UsedBytes gpu.Reading[uint64]
	// Logins has the processes of those logins, if they use more than all the owner's shares have left.
	Logins []int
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
				_, held.UsedBytes = jobOf.Share(g.JobID, g.Owner, card.Processes, card.ProcessBytes)
			}
			holdings = append(holdings, held)
		}
	}
	jobOf.chargeLogins(holdings, card.Processes.Value, card.ProcessBytes)
	return holdings
}

// chargeLogins puts what each login uses of a card in the room that its user's shares there have left.
// What does not fit goes to the newest job, which loses least if it is ended.
func (jobOf JobFinder) chargeLogins(holdings []Holding, pids []int, bytes []uint64) {
	shares := map[string][]*Holding{}
	for i, held := range holdings {
		if held.UsedBytes.Known {
			shares[held.Owner] = append(shares[held.Owner], &holdings[i])
		}
	}
	for owner, own := range shares {
		var logins []int
		var left uint64
		for i, pid := range pids[:min(len(pids), len(bytes))] {
			if origin, _ := jobOf(pid); origin.isLoginOf(owner) {
				logins, left = append(logins, pid), left+bytes[i]
			}
		}
		for _, held := range own {
			part := min(left, max(held.Unit.MemoryBytes, held.UsedBytes.Value)-held.UsedBytes.Value)
			held.UsedBytes.Value, left = held.UsedBytes.Value+part, left-part
		}
		if left > 0 {
			newest := slices.MaxFunc(own, func(a, b *Holding) int { return cmp.Compare(a.Job.Number, b.Job.Number) })
			newest.UsedBytes.Value, newest.Logins = newest.UsedBytes.Value+left, logins
		}
	}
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
		if use := activity.Of(held.Job, held.Unit.ID); use.Idle && card.Lost.Code == 0 {
			holder.Idle = gpu.Known(max(activity.At.Sub(use.QuietSince), 0))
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

// Origin is where a process comes from: a job, a confined login of that user, or neither.
type Origin struct {
	Job   spool.JobID
	Login string
}

func (o Origin) isLoginOf(user string) bool { return o.Login != "" && o.Login == user }

// JobFinder returns a process's origin, and whether the process can be seen.
type JobFinder func(pid int) (origin Origin, visible bool)

// JobFinder returns one that reads nothing until it is called. It remembers its answers, since the
// jobs on a shared card all ask about the same processes.
func (h Host) JobFinder(grants []grant.Grant) JobFinder {
	origins, mounts := map[int]Origin{}, sync.OnceValue(confine.ReadMounts)
	return func(pid int) (Origin, bool) {
		origin, known := origins[pid]
		if known {
			return origin, true
		}
		process, visible := proc.Read(pid)
		if visible {
			if origin.Job, known = h.JobOfProcess(process, grants, mounts()); !known {
				origin.Login, _ = h.LoginOf(pid, mounts())
			}
			origins[pid] = origin
		}
		return origin, visible
	}
}

// Share returns whether a job or a login of its owner may have any of a card's processes, and how much
// memory the job's use. A process that cannot be seen may be any job's.
func (jobOf JobFinder) Share(
	job spool.JobID, owner string, pids gpu.Reading[[]int], bytes []uint64,
) (mayRun bool, used gpu.Reading[uint64]) {
	mayRun, used.Known = !pids.Known, pids.Known
	for i, pid := range pids.Value {
		switch origin, visible := jobOf(pid); {
		case !visible:
			mayRun, used.Known = true, false
		case origin.Job == job && i < len(bytes):
			mayRun, used.Value = true, used.Value+bytes[i]
		case origin.Job == job:
			mayRun, used.Known = true, false
		case origin.isLoginOf(owner):
			mayRun, used.Known = true, used.Known && i < len(bytes)
		}
	}
	if !used.Known {
		used.Value = 0
	}
	return mayRun, used
}

// JobOfProcess finds a process's job: by its cgroup if that is the cgroup of one of the grants, and
// else by its shepherd or its group, both of which a process can lose.
func (h Host) JobOfProcess(process proc.Process, grants []grant.Grant, mounts confine.Mounts) (spool.JobID, bool) {
	for _, group := range mounts.Of(process.PID) {
		for _, g := range grants {
			if group.Obeys(h.CgroupName(g.JobID)) {
				return g.JobID, true
			}
		}
	}
	task, found := h.Spool.TaskOf(process)
	return task.Job, found
}
