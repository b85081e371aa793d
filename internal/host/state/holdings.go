package state

import (
	"os"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
)

// Holding is one job's unit on a card, and what the job does with it now.
type Holding struct {
	Job   spool.JobID
	Owner string
	Unit  grant.Unit
	// Idle says that no kernel runs on the card, or that the job has no process on its part.
	Idle bool
	// Instance is the place of a MIG instance among the card's; unknown if it is gone.
	Instance gpu.Reading[uint64]
	// UsedBytes is what the job's processes use of a share.
	UsedBytes gpu.Reading[uint64]
}

// Holdings returns what each of the card's holders has of it.
func (h Host) Holdings(card *Card) (holdings []Holding) {
	var byJob map[spool.JobID]gpu.Reading[uint64]
	for _, g := range card.Holders {
		for _, unit := range g.Units {
			if !card.has(unit) {
				continue
			}
			held := Holding{Job: g.JobID, Owner: g.Owner, Unit: unit, Idle: card.Utilization == gpu.Known(0)}
			switch {
			case unit.Profile != "": // the driver has no utilisation for an instance
				if at := slices.IndexFunc(card.Instances, func(i gpu.Instance) bool { return i.UUID == unit.ID }); at >= 0 {
					held.Instance, held.Idle = gpu.Known(uint64(at)), isEmpty(card.Instances[at].Processes)
				}
			case unit.Share:
				if byJob == nil {
					byJob = h.bytesOfJobs(card)
				}
				used, hasProcess := byJob[g.JobID]
				if held.UsedBytes = used; byJob != nil && !hasProcess {
					held.UsedBytes, held.Idle = gpu.Known[uint64](0), true
				}
			case !card.Utilization.Known:
				held.Idle = isEmpty(card.Processes)
			}
			held.Idle = held.Idle && card.Lost.Code == 0
			holdings = append(holdings, held)
		}
	}
	return holdings
}

// Holder returns the holding as it is reported, with since when it has been idle if it is.
func (held Holding) Holder(since, now time.Time) attribute.Holder {
	holder := attribute.Holder{Job: held.Job.String(), User: held.Owner, Instance: held.Instance, UsedBytes: held.UsedBytes}
	if held.Unit.Share {
		holder.ShareBytes = gpu.Known(held.Unit.MemoryBytes)
	}
	if held.Idle {
		holder.Idle = gpu.Known(now.Sub(since))
	}
	return holder
}

func (c *Card) has(unit grant.Unit) bool {
	if c.UUID == "" || unit.CardID() == "" {
		return unit.Card == c.Index
	}
	return unit.CardID() == c.UUID
}

func isEmpty(processes gpu.Reading[[]int]) bool { return processes.Known && len(processes.Value) == 0 }

// bytesOfJobs sums the memory of each job that has a process on the card. It returns nil unless
// all of the card's processes can be seen.
func (h Host) bytesOfJobs(card *Card) map[spool.JobID]gpu.Reading[uint64] {
	if !card.Processes.Known {
		return nil
	}
	sums, mounts := map[spool.JobID]gpu.Reading[uint64]{}, confine.ReadMounts()
	for i, pid := range card.Processes.Value {
		process, visible := proc.Read(pid)
		if !visible {
			return nil
		}
		if job, found := h.JobOfProcess(process, card.Holders, mounts); found {
			sum := sums[job]
			if i < len(card.ProcessBytes) {
				sum = gpu.Known(sum.Value + card.ProcessBytes[i])
			}
			sums[job] = sum
		}
	}
	return sums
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

// idleFile has the Idlers. The sensor touches it as it reports.
const idleFile = "idle"

// Idler is a holding that every load report since some time has found idle.
type Idler struct {
	spool.JobID
	Unit  string    `json:"uuid"`
	Since time.Time `json:"since"`
}

// Idlers are those of a host.
type Idlers []Idler

// Since returns since when the holding has been idle; now if the sensor has not seen it so, or the clock was set back.
func (all Idlers) Since(held Holding, now time.Time) time.Time {
	for _, idler := range all {
		if held.Idle && idler.JobID == held.Job && idler.Unit == held.Unit.ID && idler.Since.Before(now) {
			return idler.Since
		}
	}
	return now
}

// Idlers returns what the sensor saved last; nothing if that is missing or damaged.
func (h Host) Idlers() Idlers {
	if h.Spool == "" {
		return nil
	}
	idlers, _, _ := file.ReadState[Idlers](h.path(idleFile))
	return idlers
}

// SaveIdlers replaces them, and does what NoteReport does.
func (h Host) SaveIdlers(idlers Idlers) error { return file.WriteState(h.path(idleFile), idlers) }

// NoteReport records that the sensor has just made a report. It fails until SaveIdlers has been called.
func (h Host) NoteReport(now time.Time) error { return os.Chtimes(h.path(idleFile), now, now) }

// LastReport returns when the sensor last made a report, if it has since the host booted.
func (h Host) LastReport() (time.Time, bool) {
	info, err := os.Lstat(h.path(idleFile))
	if h.Spool == "" || err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}
