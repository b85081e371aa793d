package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/config"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// Examination is what tend goes by: the findings that do not depend on where they are looked for,
// and what they were made from.
type Examination struct {
	Findings []Finding
	// Events is nil if that section of the configuration cannot be read.
	Events *config.Events
	// IsRead says that State has the cluster.
	IsRead bool
	State  plan.State
	// Goals are what setup has been asked for. Err, which has a finding too, says why nothing may be changed for them.
	Goals []plan.Goal
	Err   error
	// Policy has no rules where there is none. It is nil if it cannot be read.
	Policy *policy.Policy
}

// ExamineCluster leaves this host's own cards and cgroups alone.
func ExamineCluster(ctx context.Context, options Options) Examination {
	f := readShared(ctx, options, nil)
	ofCluster := slices.DeleteFunc(slices.Clone(families), func(f family) bool { return f.ofThisHost })
	found := Examination{
		Findings: judgeWithOtherHosts(ofCluster, f).Findings,
		IsRead:   f.hasCluster(), State: f.State, Goals: f.goals,
		Err: cmp.Or(f.clusterError, f.configLoadError, f.SiteError, f.RecordError, f.IntentError, f.unknownGroup),
	}
	if settings, err := f.config.Events(); err == nil && f.configLoadError == nil {
		found.Events = &settings
	}
	if rules, err := policy.Read(f.config); err == nil {
		found.Policy = rules
	}
	return found
}

func (f *facts) isSetUp() bool { return f.hasCluster() && !f.SetUpAt.IsZero() }

var tendChecks = family{section: "tend", applies: (*facts).isSetUp, checks: []check{
	{"tend-stopped", Problem, func(f *facts) []Finding {
		return when(!f.TendedAt.IsZero() && !f.IsTended,
			"run gpusensor tend on the head node, and see why its timer or cron does not; to do without it, remove "+
				plan.TendPath(f.CommonDir),
			"it has not run since %s, so new hosts stay unused and nobody is told of faults",
			f.TendedAt.Format("2006-01-02 15:04"))
	}},
	{"tend-never-ran", Note, func(f *facts) []Finding {
		return when(f.TendedAt.IsZero() && time.Since(f.SetUpAt) > plan.TendSilence,
			"run gpusensor tend each minute on the head node, by the timer or the line for cron that setup gives",
			"it has never run, so new hosts stay unused and nobody is told of faults")
	}},
	{"events-damaged", Problem, func(f *facts) []Finding {
		remedy := "upgrade gpusensor if a newer one wrote it; else repair it, or remove it and lose the history: " +
			removeFile(events.Path(f.CommonDir))
		return when(f.journalError != nil, remedy, "%v", f.journalError)
	}},
	{"tend-cannot-tell", Problem, func(f *facts) []Finding {
		return when(f.journal.SendError != "",
			"mend the mailer, or events.command; the next run then sends them: gpusensor tend",
			"%s cannot be sent: %s", text.Count(len(f.journal.Unsent), "event"), f.journal.SendError)
	}},
	{"nobody-is-told", Note, func(f *facts) []Finding {
		settings, _ := f.config.Events()
		return when(f.IsTended && settings.Command == "" && f.Global.Get("administrator_mail") == "",
			"set events.command, or administrator_mail with: qconf -mconf",
			"faults go only to syslog and gpusensor events")
	}},
}}
