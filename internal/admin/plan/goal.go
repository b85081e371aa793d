package plan

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
)

// Goal is what one Scope of an Intent asks for.
type Goal struct {
	Options
	Scope
	// Told has the counts that the administrator has named.
	Told survey.Told
	// UsageDir, unless empty, is the shared folder for usage records, or NoUsageDir.
	UsageDir string
	// Replays says that the cover has other scopes, which may have been set up already.
	Replays bool
	// NoJSV takes the program out as the server JSV.
	NoJSV bool
	// FairShare is nil to leave it as it is.
	FairShare *bool
	Parts
	Progress
	// forTend is nil but for Tend.
	forTend *forTend
}

// Options are what a run takes from its surroundings.
type Options struct {
	// Path is where the program is on the hosts, and OwnPath where this one is; see [State.Recalled].
	Path, OwnPath string
	Complexes
	// Consumable is that of the configuration.
	Consumable string
	// Policy, unless nil, is what the server JSV is installed for.
	Policy *policy.Policy
	// Rules is the configuration's policy. Where it is nil, the policy's quotas are left as they are.
	Rules *policy.Policy
	// Wait bounds each wait for reports; 0 derives it from load_report_time.
	Wait time.Duration
}

// Progress is what a run has decided and learned since it began. It is zero until the run changes something.
type Progress struct {
	// Silent are the hosts that did not report in time, and WithoutSiteFile those that did not show the site file.
	Silent, WithoutSiteFile []string
	// site is that of the last plan, so that the counts are chosen once. before is the one that was stored at first.
	site, before *site.Site
	// shareNotes outlast a plan: the next starts from the shares as this one has left them.
	shareNotes []string
}

// Goals returns one for each scope, the weakest first. Where there are several, the models and
// shares have a last one to themselves, since they need the hooks of all.
func (in Intent) Goals(options Options) (goals []Goal) {
	options.Path, options.Devices = cmp.Or(in.Path, options.Path), cmp.Or(in.Devices, options.Devices)
	scopes := slices.Clone(in.Cover.orAll())
	slices.SortStableFunc(scopes, func(a, b Scope) int { return cmp.Compare(a.Hooks.strength(), b.Hooks.strength()) })
	replays := len(scopes) > 1
	if replays && (in.ByModel != nil || in.Share != nil) {
		scopes = append(scopes, Scope{Hosts: in.Cover.Hosts(), Hooks: NoHooks})
	}
	for _, scope := range scopes {
		goals = append(goals, Goal{
			Options: options, Scope: scope, UsageDir: in.UsageDir, Replays: replays, Parts: Parts{Quota: in.Quota},
			NoJSV: in.refusesJSV(), FairShare: in.FairShare,
			Told: survey.Told{Counts: in.Count, Ignore: in.Ignore, Queues: scope.Queues, SlotQueues: in.SlotQueues},
		})
	}
	last := &goals[len(goals)-1]
	last.Shares, last.CopyQueues = in.Share, in.CopyQueues
	if in.ByModel != nil {
		last.ByModel, last.ModelHosts = &in.ByModel.On, in.ByModel.Hosts
	}
	return goals
}

func (s Scope) coversAll() bool    { return s.Hosts == nil }
func (s Scope) observes() bool     { return s.Hooks == Observe }
func (s Scope) enforces() bool     { return s.Hooks == Enforce }
func (s Scope) coversQueues() bool { return s.enforces() && s.Queues == nil }
