package plan

import "strings"

// reservationSettings are the values of the scheduler's configuration with which a job for several
// cards can keep them from later jobs, each in place of Grid Engine's default.
var reservationSettings = []struct{ entry, standard, wanted string }{
	{"max_reservation", "0", "32"},
	// Nothing can be reserved after a job that is taken to run for ever.
	{"default_duration", "INFINITY", "8760:00:00"},
}

func schedulerEntry(name string) Address { return Address{SchedulerKind, Global, name} }

// placesJobs reports whether the goal has the JSV steer jobs to cards.
func (v *view) placesJobs() bool {
	return v.goal.coversAll() && v.goal.coversQueues() && !v.declinesJSV()
}

// schedulerSettings leave the site any value of its own, and a default that it has put back since a whole run of setup.
func (v *view) schedulerSettings() (settings Settings) {
	if !v.placesJobs() {
		return nil
	}
	for _, s := range reservationSettings {
		where := schedulerEntry(s.entry)
		if !strings.EqualFold(v.SchedulerConfiguration.Get(s.entry), s.standard) {
			continue
		}
		if _, wasSet := v.Record.at(where); wasSet && v.asked != nil {
			v.notes.add("%s is %s again, so a job for several cards can wait for ever behind smaller ones; "+
				"setup had made it %s, with qconf -msconf", s.entry, s.standard, s.wanted)
		} else {
			settings.set(where, s.wanted)
		}
	}
	return settings
}

// scheduler returns its configuration as it was.
func (r *remover) scheduler() (settings Settings) {
	for _, s := range reservationSettings {
		where, now := schedulerEntry(s.entry), r.SchedulerConfiguration.Get(s.entry)
		settings.set(where, r.Record.originalOr(where, now, now))
	}
	return settings
}

func (d *differ) schedulerSteps(changes []Change) []Step {
	summary := describeEntries(changes) + " in the scheduler's configuration"
	if !d.removes {
		summary += ", so that a job for several cards is not overtaken for ever"
	}
	return []Step{recordedStep(summary, changes...)}
}
