package loadsensor

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/pick"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
)

// observe works out what the hooks would have done for the jobs that they only observed, notes
// which cards those use, and returns the sum of all so far.
func (k *keeper) observe(snapshot gpu.Snapshot, s site.Site) attribute.Observed {
	if !k.observing {
		return attribute.Observed{}
	}
	summary, err := k.host.ObservedSummary()
	if err != nil {
		k.host.Logf("the observed jobs are counted anew: %v", err)
		_ = k.host.SaveObservedSummary(summary)
	}
	var running, ended []state.Observation
	for _, seen := range k.host.Observations() {
		if k.host.Spool.Runs(seen.JobID) {
			running = append(running, seen)
		} else {
			ended = append(ended, seen)
		}
	}
	for _, seen := range ended {
		// Which other jobs ran beside one that fell between two reports is not known.
		summary = summary.With(k.judge(seen, snapshot, s, nil))
	}
	if ended != nil && k.host.SaveObservedSummary(summary) == nil {
		for _, seen := range ended {
			k.host.ForgetObservation(seen.JobID)
		}
	}
	for i, seen := range running {
		running[i] = k.judge(seen, snapshot, s, running)
		running[i].Used = k.cardsUsedBy(seen, snapshot.Devices)
		if !seen.Judged || len(running[i].Used) > len(seen.Used) {
			_ = k.host.SaveObservation(running[i]) // or it is judged again at the next report
		}
		summary = summary.With(running[i])
	}
	return loadValuesOf(summary)
}

// judge gives the job the cards that the prolog would have, on paper. The cards' processes are
// left out, since the jobs really use whichever cards the site's own way gave them.
func (k *keeper) judge(
	seen state.Observation, snapshot gpu.Snapshot, s site.Site, others []state.Observation,
) state.Observation {
	if seen.Judged || seen.Refusal != "" || seen.Needs == nil {
		seen.Judged = true
		return seen
	}
	devices := slices.Clone(snapshot.Devices)
	for i := range devices {
		devices[i].Processes, devices[i].Instances = gpu.Reading[[]int]{}, slices.Clone(devices[i].Instances)
		for n := range devices[i].Instances {
			devices[i].Instances[n].Processes = gpu.Reading[[]int]{}
		}
	}
	snapshot.Devices = devices
	bookings := state.Bookings{Drains: k.drains, Layout: s.LayoutOf(k.host.Name())}
	for _, other := range others {
		bookings.Grants = append(bookings.Grants, grant.Grant{JobID: other.JobID, Units: other.Units})
	}
	units, err := pick.Entitlement{
		Site: s, Needs: seen.Needs, Request: seen.Request, Place: seen.Place,
	}.Units(snapshot, bookings)
	if snapshot.Fault.Code != 0 {
		err = fmt.Errorf("cannot read the GPUs: %s", snapshot.Fault.Text)
	}
	seen.Judged, seen.Units = true, units
	if err != nil {
		seen.Refusal = err.Error()
		k.host.Logf("job %s would have been requeued: %v", seen.JobID, err)
	}
	return seen
}

func (k *keeper) cardsUsedBy(seen state.Observation, devices []gpu.Device) []int {
	used := slices.Clone(seen.Used)
	isTheJobs := func(pid int) bool {
		process, alive := proc.Read(pid)
		task, inJob := k.host.Spool.TaskOf(process)
		return alive && inJob && task.Job == seen.JobID
	}
	for i := range devices {
		if !slices.Contains(used, i) && slices.ContainsFunc(devices[i].Processes.Value, isTheJobs) {
			used = append(used, i)
		}
	}
	slices.Sort(used)
	return used
}

func loadValuesOf(summary state.ObservedSummary) attribute.Observed {
	const named = 10
	var jobs []string
	for _, seen := range summary.LatestUnasked[max(len(summary.LatestUnasked)-named, 0):] {
		jobs = append(jobs, fmt.Sprintf("%d:%.32s", seen.Number, seen.Owner))
	}
	return attribute.Observed{
		Jobs: summary.Jobs, Refused: summary.Refused, Unasked: summary.Unasked,
		LatestUnasked: strings.Join(jobs, "/"),
	}
}
