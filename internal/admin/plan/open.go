package plan

import (
	"fmt"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/text"
)

// LeftOpen returns the last line of setup's output, for a cluster that has the settings.
func (w Wanted) LeftOpen() string {
	v := w.view
	var queues, tasks, waived, unknown, driverless, sites, running []string
	hasEarlierJob, interval := map[string]bool{}, LoadInterval(v.Global)
	for _, job := range v.Jobs {
		if job.Started.Before(v.Record.Wrapped[job.Host].Add(interval)) {
			hasEarlierJob[job.Host] = true
		}
	}
	for i, o := range v.offers {
		if !o.HasGPUs() {
			if !o.Reporting {
				unknown = append(unknown, o.Host)
			} else if !o.Trusted() && o.Error.Code != driver.CodeNoLibrary {
				driverless = append(driverless, o.Host)
			}
			continue
		}
		if !o.HandsOutCards() && !v.CoversQueues(o.Host) {
			sites = append(sites, o.Host)
			continue
		}
		open := 0
		for _, instance := range v.Hosts[i].Instances {
			prolog := instance.Hook("prolog", v.Configurations)
			if !prolog.Calls("prolog") || prolog.Observes() || prolog.User() != "root@" {
				open, queues = open+1, append(queues, instance.Name())
			}
		}
		if !v.HasWrapper(o.Host) && open < len(o.Queues) {
			tasks = append(tasks, o.Host)
		}
		if o.Confinement == attribute.ConfinementWaived {
			waived = append(waived, o.Host)
		}
		if hasEarlierJob[o.Host] {
			running = append(running, o.Host)
		}
	}
	later := v.offers.Where(func(o site.Offer) bool { return o.HandsOutCards() && !v.CoversQueues(o.Host) }).Hosts()
	var parts []string
	for _, part := range []struct {
		names  []string
		format string
	}{
		{queues, "the jobs of %s"},
		{tasks, "parallel tasks on %s"},
		{later, "queues that are added later on %s"},
		{waived, "the jobs on %s, whose configuration lets them run unconfined"},
		{running, "any jobs that began earlier on %s"},
		{unknown, "any cards of %s, from which there is no report"},
		{driverless, "any cards of %s, whose driver does not answer"},
		{sites, "the MIG instances of %s, which gpusensor does not hand out"},
	} {
		if part.names != nil {
			parts = append(parts, fmt.Sprintf(part.format, text.Some(part.names)))
		}
	}
	if parts == nil {
		return "Nothing is left open: a job can open only the cards that it is granted."
	}
	return "Left open: " + strings.Join(parts, "; ") + "."
}
