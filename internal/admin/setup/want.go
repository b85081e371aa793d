package setup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// plan returns what is left to do. With an error, the plan has only its survey.
func (u *run) plan() (p plan, err error) {
	p.record = u.record
	if err := u.decide(&p); err != nil {
		return p, err
	}
	u.readOffers()
	hadLayouts := u.site.Layouts != nil
	u.decideSilent()
	u.chooseTargets()
	u.decideWrappers()
	var notes plan
	if err := u.decideLayouts(&notes); err != nil {
		return p, err
	}
	if hadLayouts || u.site.Layouts != nil { // the offers have them
		u.readOffers()
	}
	u.decideQuota(&notes)
	p.add(atOnce, notes)
	p.add(atOnce, u.shareNotes)
	if err := u.planFirstSteps(&p); err != nil {
		return p, err
	}
	p.add(afterReports, u.planPlainValues())
	var hooks plan
	if !u.SensorOnly {
		hooks, err = u.planHooks()
	}
	// A hook whose program is missing puts queues in error. A report shows that it is there.
	if slices.ContainsFunc(u.unheard(), func(host string) bool { return slices.Contains(u.hooked, host) }) {
		p.note("the hooks are left out until the sensor reports on all of their hosts")
		return p, err
	}
	p.add(afterSiteFile, hooks)
	if err != nil {
		return p, err
	}
	return p, u.planLastSteps(&p)
}

func (u *run) readOffers() {
	u.offers = u.site.Offers(u.state.Hosts)
	for i, offer := range u.offers {
		// A first report that comes after the wait is left to the next run.
		u.offers[i].Reporting = offer.Reporting && !slices.Contains(u.silent, offer.Host)
	}
	u.chooseTargets()
}

func (u *run) chooseTargets() {
	u.targets = u.offers.Where(func(o site.Offer) bool { return u.covers(o.Host) })
}

// planLastSteps adds those for the layouts and the quota. Hooks without the site file would
// start a job that asks for a part of a card without one.
func (u *run) planLastSteps(p *plan) error {
	if slices.ContainsFunc(u.lackFile, u.concernsLayout) {
		p.note("a host gets its new MIG instances, models and shares only when it has the site file")
		p.unfinished = u.copySiteFile(u.lackFile)
	}
	p.add(afterSiteFile, u.planLayoutValues())
	last, err := u.planParts()
	if err == nil {
		err = u.planQuotas(&last, u.site)
	}
	if awaited := u.targets.Where(awaitsFirstReport); len(awaited) > 0 && u.enforces() {
		last.steps = append(last.steps, step{say: u.describeLastSteps(awaited.Hosts())})
		if denied := slices.DeleteFunc(awaited.Hosts(), u.Access.MayRunQstat); len(denied) > 0 {
			last.caution("the hooks need qstat, which may not be run on %s; if there are cards there, setup stops after the reports, and asks for qconf -as", text.Some(denied))
		}
		if !u.site.NoQuota {
			last.cautionOfQuota(len(u.site.QuotaHosts) + len(awaited))
		}
	}
	p.add(afterSiteFile, last)
	return err
}

// concernsLayout reports whether the host has a layout, or had one when the run began.
func (u *run) concernsLayout(host string) bool {
	return !u.site.Layouts[host].IsZero() || !u.before.Layouts[host].IsZero()
}

// describeLastSteps stands in for them while some hosts have not reported.
func (u *run) describeLastSteps(awaited []string) string {
	parts := []string{"add a count for each MIG profile that they have"}
	if u.coversQueues() {
		parts = slices.Insert(parts, 0, "make "+u.Path+" the shepherd_cmd of each host that has cards, so that no job there can open a card which it has not requested")
	}
	if u.ByModel != nil && *u.ByModel || len(u.Shares) > 0 {
		parent, err := u.queueToCopy(awaited[0])
		if err != nil {
			parent = "QUEUE"
		}
		parts = append(parts, fmt.Sprintf("add a copy of %s for each further model of a host and each shared card, which -q %[1]s does not reach: "+
			"users who name a queue need -q '%s', or no -q", parent, site.FamilyPattern(parent)))
	}
	if !u.site.NoQuota {
		parts = append(parts, "add the resource quota "+site.HostQuotaSet+", which keeps jobs from cards that are out of service")
	}
	return "from those reports, " + strings.Join(parts, "; ")
}

// decide surveys the cluster, and chooses the counts if that has not been done.
func (u *run) decide(p *plan) (err error) {
	for _, queue := range slices.Concat(u.Told.Queues, u.SlotQueues, u.CopyQueues) {
		if u.Queue(queue) == nil {
			return hint.Errorf("qconf -sql lists the queues, and qconf -aq adds one", "there is no queue %q", queue)
		}
	}
	u.survey = survey.Take(survey.SitesOwn(u.State, u.stored, u.Ignore), u.jobs, u.Told.Queues)
	p.survey = []string{"Found:"}
	for _, line := range u.survey.Lines() {
		p.survey = append(p.survey, "  "+line)
	}
	if !u.decided {
		if u.site, err = u.survey.Decide(u.stored.OfWholeCards(), u.Told); err != nil {
			return err
		}
		for _, count := range u.stored.Counts {
			if !count.IsWhole() {
				u.site = u.site.WithCount(count)
			}
		}
		u.before, u.hadSensor, u.decided = u.stored, u.sensorPath() != "", true
	}
	p.survey = append(p.survey, survey.Describe(u.site.OfWholeCards()))
	return nil
}

// planFirstSteps adds those that need nothing from the hosts.
func (u *run) planFirstSteps(p *plan) error {
	if err := u.planUsageDir(p); err != nil {
		return err
	}
	if err := u.planComplexes(p); err != nil {
		return err
	}
	u.planSiteFile(p)
	u.movesSensor = u.movesSensor || slices.ContainsFunc(u.targets, func(o site.Offer) bool {
		list := u.Setting(o.Host, loadSensor)
		return o.Reporting && withSensor(list, u.Path) != list
	})
	configurations := newEdit(u.Configurations)
	p.addSensor(configurations, u.Path, u.targets.Hosts(), u.coversAll())
	if u.record.added(notice) {
		p.giveNotice("what an interrupted run has set")
		u.newWrapper = true
	}
	u.Configurations = p.write(configurations)
	if u.Policy == nil {
		return nil
	}
	// Routing to a queue or a project that is not there would fail every job.
	if mismatches := u.Policy.For(u.site).Mismatches(u.State); mismatches != nil {
		return errors.Join(mismatches...)
	}
	var err error
	u.Configurations, err = p.addJSV(u.Configurations, u.Path)
	return err
}
