package status

import (
	"maps"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/model"
)

// ClusterMetrics returns, in Prometheus' text format, how many jobs wait for GPUs and when tend last ran.
// tended is zero if it never has.
func ClusterMetrics(c *model.Cluster, tended time.Time) string {
	jobs := map[string]map[int]bool{"queued": {}, "held": {}, "error": {}}
	for _, row := range c.Jobs {
		switch {
		case !row.Waits() || !row.AsksForGPUs(c.Site):
		case row.InError():
			jobs["error"][row.Number] = true
		case row.Held():
			jobs["held"][row.Number] = true
		default:
			jobs["queued"][row.Number] = true
		}
	}
	var waiting, lastRun []series[float64]
	for _, state := range slices.Sorted(maps.Keys(jobs)) {
		waiting = append(waiting, labelled(float64(len(jobs[state])), label("state", state)))
	}
	if !tended.IsZero() {
		lastRun = []series[float64]{{subject: float64(tended.Unix())}}
	}
	gauge := func(name, help string) []metric[float64] {
		return []metric[float64]{{name, "gauge", help, func(value float64) *float64 { return &value }}}
	}
	var out strings.Builder
	waitingJobs := gauge("waiting_jobs", "Jobs that wait for GPUs, by their state; an array counts once.")
	write(&out, "gpusensor_", waitingJobs, waiting)
	write(&out, "gpusensor_", gauge("last_tend_timestamp_seconds", "When gpusensor tend last ran."), lastRun)
	return out.String()
}
