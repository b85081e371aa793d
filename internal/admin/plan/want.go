package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// view is a State as a Goal sees it. It is not changed once it is made, but for its notes.
type view struct {
	State
	goal   Goal
	survey survey.Survey
	// site is as it is to be, as far as that is decided. before is the one that was stored when the run began.
	site, before site.Site
	// offers are those of all Hosts, in their order, and targets those of the hosts to set up.
	offers, targets site.Offers
	// covered has the names of the targets.
	covered map[string]bool

	// digest returns the Sum of the site.
	digest func() string
	// hookedHosts returns those that the goal's hooks run on.
	hookedHosts func() map[string]bool

	// preferred is zero until the site is decided.
	preferred preferences

	notes, shareNotes *notes
}

// Want returns what a goal asks of a cluster. With an error, it has what was worked out until then.
func Want(goal Goal, state State) (wanted Wanted, err error) {
	v := &view{State: state, goal: goal, before: state.Stored, notes: &notes{}}
	v.shareNotes = &notes{lines: slices.Clone(goal.shareNotes)}
	if goal.before != nil {
		v.before = *goal.before
	}
	for _, queue := range slices.Concat(goal.Queues, goal.Told.SlotQueues, goal.CopyQueues) {
		if state.Queue(queue) == nil {
			return wanted, hint.Errorf("qconf -sql lists the queues, and qconf -aq adds one",
				"there is no queue %q", queue)
		}
	}
	v.survey = survey.Take(survey.SitesOwn(state.State, state.Stored, goal.Told.Ignore), state.Jobs, goal.Queues)
	wanted.Survey = []string{"Found:"}
	for _, line := range v.survey.Lines() {
		wanted.Survey = append(wanted.Survey, "  "+line)
	}
	counting, err := v.counts()
	if err != nil {
		return wanted, err
	}
	wanted.Survey = append(wanted.Survey, survey.Describe(counting.OfWholeCards().WithComplexes(state.Complexes)))
	if v, err = v.with(counting).withWantedSite(); err != nil {
		return wanted, err
	}

	v.preferred = v.preferences()
	complexes, list, err := v.complexes()
	if err != nil {
		return wanted, err
	}
	v = v.with(v.site.WithComplexes(list))
	v.Complexes = list

	wanted.Site, wanted.view = v.site, v
	wanted.Settings, err = v.settings()
	wanted.Settings = append(complexes, wanted.Settings...)
	wanted.Notes = slices.Concat(v.shareNotes.all(), v.notes.all())
	wanted.announced, wanted.Unfinished = v.announcements(), v.unfinished()
	return wanted, err
}

// with returns the view for another site.
func (v *view) with(s site.Site) *view {
	next := *v
	next.site, next.digest, next.hookedHosts = s, sync.OnceValue(s.Sum), sync.OnceValue(next.findHookedHosts)
	// Decoding the hosts is most of the time of a plan, and few parts of a site bear on it.
	areStale := v.offers == nil || !reflect.DeepEqual(s.Layouts, v.site.Layouts) || len(s.Counts) != len(v.site.Counts)
	if areStale {
		next.offers = s.Offers(v.Hosts)
		for i, o := range next.offers {
			// A first report that comes after the wait is left to the next run.
			next.offers[i].Reporting = o.Reporting && !slices.Contains(v.goal.Silent, o.Host)
		}
	}
	if areStale || !slices.Equal(s.Silent, v.site.Silent) {
		next.covered = next.coveredHosts()
		isUncovered := func(o site.Offer) bool { return !next.covers(o.Host) }
		next.targets = slices.DeleteFunc(slices.Clone(next.offers), isUncovered)
	}
	return &next
}

// coveredHosts leaves out those that are taken to have neither cards nor the program, unless they are named.
func (v *view) coveredHosts() map[string]bool {
	covered, leftOut := setOf(v.goal.Hosts), []string(nil)
	if v.goal.coversAll() {
		covered, leftOut = setOf(cluster.HostNames(v.Hosts)), v.site.Silent
	}
	if v.goal.forTend != nil {
		leftOut = slices.Concat(leftOut, v.goal.forTend.leftAlone)
	}
	for _, host := range leftOut {
		delete(covered, host)
	}
	return covered
}

func (v *view) covers(host string) bool { return v.covered[host] }

// counts returns the site with the counts that it is to have.
func (v *view) counts() (site.Site, error) {
	if v.goal.site != nil {
		return *v.goal.site, nil
	}
	s, err := v.survey.Decide(v.Stored.OfWholeCards(), v.goal.Told)
	for _, count := range v.Stored.Counts {
		if !count.IsWhole() {
			s = s.WithCount(count)
		}
	}
	return s, err
}

// withWantedSite decides the rest of the site, each part from those before it.
func (v *view) withWantedSite() (*view, error) {
	s := v.site
	s.Silent = v.silentHosts()
	v = v.with(s)

	s, err := v.withLayouts()
	if err != nil {
		return nil, err
	}
	s.Shepherds, s.ConfiningHosts = v.ownShepherds(), v.hostsThatMustConfine()
	s.Environment = v.cardsEnvironment()
	if v.goal.Quota != nil {
		s.NoQuota = !*v.goal.Quota
	}
	v = v.with(s)

	s.QuotaHosts = v.quotaHosts()
	if s.UsageDir, s.NoUsageDir, err = v.usageDir(); err != nil {
		return nil, err
	}
	return v.with(s), nil
}

// settings returns all but those of the complexes.
func (v *view) settings() (Settings, error) {
	all := slices.Concat(v.siteFileSettings(), v.usageFolderSettings(), v.sensorSettings())
	jsv, err := v.jsvSettings()
	if err != nil {
		return all, err
	}
	ofPolicy, err := v.policyQuotaSettings()
	if all = slices.Concat(all, v.heldCapacities(), v.urgencySettings(), ofPolicy); err != nil {
		return all, err
	}
	v.noteTroubledHosts()
	all = slices.Concat(all, jsv, v.hostValues(func(host string) bool { return !v.concernsLayout(host) }))

	hooks, err := v.hookSettings()
	if v.lacksReportsForHooks() {
		v.notes.add("the hooks are left out until the sensor reports on all of their hosts")
		return all, err
	} else if all = append(all, hooks...); err != nil {
		return all, err
	}

	getsLayout := func(host string) bool { return v.concernsLayout(host) && !v.missedSiteFile(host) }
	all = append(all, v.hostValues(getsLayout)...)
	if slices.ContainsFunc(v.goal.WithoutSiteFile, v.concernsLayout) {
		v.notes.add("a host gets its new MIG instances, models and shares only when it has the site file")
	}
	queues, err := v.queueSettings(hooks)
	if err != nil {
		return all, err
	}
	quotas, err := v.quotaSettings(v.withRuleHosts())
	waiting := v.waitingSettings()
	return slices.Concat(all, v.spreadSettings(), queues, quotas, v.schedulerSettings(), waiting,
		v.fairShareSettings(waiting), v.qacctSettings(), v.timerSettings()), err
}

// announcements stand in for the steps that depend on reports which are still to come, and tell
// what only the site file changes.
func (v *view) announcements() []Step {
	steps := v.usageAnnouncements()
	awaited := v.targets.Where(awaitsFirstReport).Hosts()
	if awaited == nil {
		return steps
	}
	const values = "wait for the first reports, and store each GPU host's model, memory, capability and capacity"
	if steps = append(steps, Step{Summary: values, Stage: AfterReports}); !v.goal.enforces() {
		return steps
	}

	last := Step{Stage: AfterSiteFile}
	var parts []string
	if v.goal.coversQueues() {
		parts = append(parts, "make "+v.goal.Path+" the shepherd_cmd of each host that has cards, "+
			"so that no job there can open a card which it has not requested")
	}
	parts = append(parts, "add a count for each MIG profile that they have")
	if v.spreadsJobs() {
		parts = append(parts, "give their queues the parallel environments that -pe "+v.site.Environment+" needs")
	}
	if v.goal.addsCopies() {
		parent, err := v.queueToCopy(awaited[0])
		if err != nil {
			parent = "QUEUE"
		}
		parts = append(parts, fmt.Sprintf("add a copy of %s for each further model of a host and each shared card, "+
			"which -q %[1]s does not reach: users who name a queue need -q '%s', or no -q",
			parent, site.FamilyPattern(parent)))
	}
	if denied := failing(awaited, v.Access.MayRunQstat); denied != nil {
		last.Cautions = append(last.Cautions, "the hooks need qstat, which may not be run on "+text.Some(denied)+
			"; if there are cards there, setup stops after the reports, and asks for qconf -as")
	}
	if !v.site.NoQuota {
		parts = append(parts, describeQuota(Change{Address: Address{Kind: QuotaKind, Object: site.HostQuotaSet}}))
		if len(v.site.QuotaHosts)+len(awaited) >= manyQuotaHosts && !v.IsTended {
			last.Cautions = append(last.Cautions, costOfQuota)
		}
	}
	last.Summary = "from those reports, " + strings.Join(parts, "; ")
	return append(steps, last)
}
