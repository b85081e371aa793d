package tend

import (
	"slices"
	"time"

	"gpusensor/internal/admin/doctor"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// notTold are doctor's problems that are for the owners of jobs to mend, or that only doctor can tell.
var notTold = []string{"jobs-in-error", "jobs-without-count", "tend-stopped"}

// observationOf takes what was read, and the plan for that.
func observationOf(found doctor.Examination, tended plan.Tended) events.Observation {
	state := &found.State
	o := events.Observation{Now: time.Now().Truncate(time.Second), IsRead: found.IsRead, Busy: tended.Busy}
	o.Cell = events.Cell{
		Mailer: state.Global.Get("mailer"), Administrators: cluster.SplitList(state.Global.Get("administrator_mail")),
		Interval: plan.LoadInterval(state.Global),
	}
	for i, offer := range state.Site.Offers(state.Hosts) {
		cardReports := offer.CardReports(state.Hosts[i].Load, source.MaxGPUs)
		o.Hosts = append(o.Hosts, events.Host{Offer: offer, Reports: cardReports})
	}
	add := func(name string, hosts []string, message, remedy string) {
		o.Problems = append(o.Problems, events.Event{Name: name, Hosts: hosts, Message: message, Remedy: remedy})
	}
	for _, f := range found.Findings {
		if f.Severity == doctor.Problem && !slices.Contains(notTold, f.Name) {
			add(f.Name, f.Hosts, f.Message, f.Remedy)
		}
	}
	for _, c := range tended.Edited {
		add("edit-kept", state.HostsOf(c),
			"tend does not undo the edit of "+c.String()+", and so changes nothing that depends on it",
			"gpusensor setup puts it back; --dry-run shows what that would change")
	}
	if tended.Shrinking != nil {
		add("many-hosts-shrink", tended.Shrinking,
			"tend has stopped short of taking capacity from "+text.Count(len(tended.Shrinking), "host"),
			"if their cards are as they should be: gpusensor setup")
	}
	if queues := state.QueuesWithCalendars(); queues != nil && tended.Memory.ForCalendar != nil {
		add("reservations-ended", nil, "tend has ended reservations, "+
			"since no job without h_rt would start under the calendar of "+
			text.Some(queues)+"; a job for several cards can now wait for ever behind smaller ones",
			"they come back once no queue has a calendar")
	}
	for host, err := range tended.Refused {
		add("host-not-covered", []string{host}, "tend leaves it alone: "+err.Error(), hint.Of(err))
	}
	return o
}

// addFailure takes that of the run, or nil.
func addFailure(o *events.Observation, found doctor.Examination, failure error) {
	if failure != nil {
		o.Unjudged = []string{
			"edit-kept", "many-hosts-shrink", "reservations-ended", "host-not-covered",
			"records-lacking", "owners-not-mailed",
		}
	}
	if failure != nil && found.Err == nil { // doctor has a finding for that
		o.Problems = append(o.Problems,
			events.Event{Name: "tend-failed", Message: "tend has failed: " + failure.Error(), Remedy: hint.Of(failure)})
	}
}

// actions returns an event for each step that has been taken or, in a dry run, would be.
func actions(outcome *setup.Outcome) []events.Event {
	return list.Map(outcome.Taken(), func(step plan.Step) events.Event {
		e := events.Event{Time: time.Now().Truncate(time.Second), Kind: events.Action, Message: step.Summary}
		for _, c := range step.Changes {
			if c.Kind == plan.HostKind || c.Kind == plan.ConfigurationKind {
				e.Hosts = append(e.Hosts, c.Object)
			}
		}
		e.Hosts = text.Distinct(e.Hosts)
		return e
	})
}
