package plan

import (
	"strings"

	"gpusensor/internal/text"
)

// reservationSettings are the values of the scheduler's configuration with which a job for several
// cards can keep them from later jobs, each in place of Grid Engine's default.
var reservationSettings = []struct{ entry, standard, wanted string }{
	{"max_reservation", "0", "32"},
	// Nothing can be reserved after a job that is taken to run for ever.
	{"default_duration", "INFINITY", "8760:00:00"},
}

func schedulerEntry(name string) Address { return Address{SchedulerKind, Global, name} }

// EndsReservations reports whether the change takes setup's max_reservation back.
func (c Change) EndsReservations() bool {
	return c.Address == schedulerEntry(reservationSettings[0].entry) && c.After == reservationSettings[0].standard
}

// QueuesWithCalendars returns those that have one on any host. A scheduler that reserves books a calendar's
// closings too, and then starts no job there that might outlast the next one, as any without h_rt might.
func (s *State) QueuesWithCalendars() (queues []string) {
	for _, instance := range s.Instances {
		if instance.Get("calendar") != "" {
			queues = append(queues, instance.Queue)
		}
	}
	return text.Distinct(queues)
}

// placesJobs reports whether the goal has the JSV steer jobs to cards.
func (v *view) placesJobs() bool {
	return v.goal.coversAll() && v.goal.coversQueues() && !v.declinesJSV()
}

// schedulerSettings leave the site any value of its own, and a default that it has put back since a whole run of setup.
// Where a queue has a calendar, any goal takes back what setup has set.
func (v *view) schedulerSettings() (settings Settings) {
	if queues := v.QueuesWithCalendars(); queues != nil {
		for _, s := range reservationSettings {
			where, now := schedulerEntry(s.entry), v.SchedulerConfiguration.Get(s.entry)
			settings.set(where, v.Record.originalOr(where, now, now))
		}
		if most := reservationSettings[0]; v.placesJobs() && settings[0].Value == most.standard {
			v.notes.add("a job for several cards can wait for ever behind smaller ones: with %s above %s, "+
				"no job without h_rt would start under the calendar of %s", most.entry, most.standard, text.Some(queues))
		}
		return settings
	}
	if !v.placesJobs() {
		return nil
	}
	for _, s := range reservationSettings {
		where := schedulerEntry(s.entry)
		if !strings.EqualFold(v.SchedulerConfiguration.Get(s.entry), s.standard) {
			continue
		}
		if v.wasSetOnce(where) {
			v.notes.add("%s is %s again, so a job for several cards can wait for ever behind smaller ones; "+
				"setup had made it %s, with qconf -msconf", s.entry, s.standard, s.wanted)
		} else {
			settings.set(where, s.wanted)
		}
	}
	return settings
}

func (d *differ) schedulerSteps(changes []Change) []Step {
	summary := describeEntries(changes) + " in the scheduler's configuration"
	switch {
	case d.removes || d.state.Record.undoes(changes[0]) && changes[0].isWeight():
	case changes[0].Address == ticketWeight:
		summary += ", so that fair share outweighs the time that a job has waited"
	case changes[0].letsWaitingCount():
		summary += ", so that jobs for several or for large cards can go first, and no job waits for ever behind them"
	case d.state.QueuesWithCalendars() != nil:
		summary += ", so that jobs without h_rt start in queues with a calendar"
	default:
		summary += ", so that a job for several cards is not overtaken for ever"
	}
	return []Step{recordedStep(summary, changes...)}
}
