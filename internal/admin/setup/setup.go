package setup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// Setup says what a cluster is to have.
type Setup struct {
	Complexes
	Site site.Site
	// Path is where the program is on the hosts.
	Path string
	// Hosts are hosts and @groups; nil for all.
	Hosts []string
	// Queues get the prolog and the epilog.
	Queues []string
	// Parallel installs the task wrapper.
	Parallel bool
	// Policy, unless nil, is what the server JSV is installed for.
	Policy *policy.Policy
	// Wait bounds the wait for first reports; 0 derives it from load_report_time.
	Wait time.Duration
}

// state is what a plan of Setup is made from.
type state struct {
	cluster.State
	jobState
	allQueues, environments []cluster.Object
	projects                []string
	// offers are those of all hosts, and targets those of the hosts to set up.
	offers, targets site.Offers
}

// Setup installs the sensor, waits for its reports and then makes the changes that need them.
func (r Runner) Setup(ctx context.Context, want Setup) (err error) {
	if want.Hosts != nil {
		if want.Hosts, err = r.Cluster.Resolve(ctx, want.Hosts); err != nil {
			return err
		}
	}
	var latest state
	var silent []string
	makePlan := func(ctx context.Context) (plan, error) {
		if latest, err = r.read(ctx, want); err != nil {
			return plan{}, err
		}
		// A first report that comes after the wait is left to the next run.
		for i, offer := range latest.targets {
			if slices.Contains(silent, offer.Host) {
				latest.targets[i].Reporting = false
			}
		}
		return want.plan(latest, silent)
	}
	p, proceed, err := r.showAndConfirm(ctx, makePlan)
	if !proceed {
		return err
	}
	if err := r.apply(ctx, slices.DeleteFunc(p.steps, func(s step) bool { return s.late })); err != nil {
		return err
	}
	if want.hasHooks() && slices.ContainsFunc(latest.targets, func(o site.Offer) bool { return o.Reporting && want.movesSensor(latest, o.Host) }) {
		pause := 2*loadInterval(latest.Global) + 2*time.Second
		r.say("waiting %v for the reports of the former sensor to lapse", pause)
		time.Sleep(pause)
	}
	if silent, err = r.awaitReports(ctx, want); err != nil {
		return err
	}
	if p, err = makePlan(ctx); err != nil {
		return err
	}
	if err := r.finish(ctx, p, makePlan); err != nil {
		return err
	}
	if len(silent) > 0 {
		return hint.Errorf("check there that `echo | "+want.Path+"` prints a report, then run setup again",
			"no report from %s", strings.Join(silent, ", "))
	}
	r.say("Set up: %s.", summary(latest.targets))
	return nil
}

func summary(offers site.Offers) string {
	withCards := offers.Where(func(o site.Offer) bool { return o.Trusted() && o.Cards > 0 })
	cards := 0
	for _, offer := range withCards {
		cards += offer.Cards
	}
	return text.Count(cards, "GPU") + " on " + text.Count(len(withCards), "host")
}

func (want Setup) covers(host string) bool {
	return want.Hosts == nil || slices.Contains(want.Hosts, host)
}

func (want Setup) movesSensor(s state, host string) bool {
	list := s.Setting(host, loadSensor)
	return withSensor(list, want.Path) != list
}

func (want Setup) hasHooks() bool { return want.Queues != nil || want.Parallel }

func (r Runner) read(ctx context.Context, want Setup) (s state, err error) {
	if s.State, err = r.Cluster.State(ctx); err == nil && want.hasHooks() {
		s.jobState, err = r.readJobState(ctx, want)
	}
	if err == nil {
		s.allQueues, err = r.Cluster.All(ctx, "-sq", "qname")
	}
	if err == nil {
		s.environments, err = r.Cluster.All(ctx, "-sp", "pe_name")
	}
	if err == nil && want.Policy != nil {
		s.projects, err = r.Cluster.Names(ctx, "-sprjl")
	}
	s.offers = want.Site.Offers(s.Hosts)
	s.targets = s.offers.Where(func(o site.Offer) bool { return want.covers(o.Host) })
	return s, err
}

// plan returns what is left to do. silent are the hosts that did not report in time.
func (want Setup) plan(s state, silent []string) (p plan, err error) {
	wanted := want.Definitions(s.offers)
	if !want.Site.Defined(s.Complexes).Count.Exists() {
		wanted = slices.Insert(wanted, 0, countDefinition(want.Site.Count.Name))
	}
	if s.Complexes, err = p.addComplexes(s.Complexes, wanted, want.Force); err != nil {
		return p, err
	}
	configurations := newEdit(s.Configurations)
	p.addSensor(configurations, want.Path, s.targets.Hosts(), want.Hosts == nil)
	s.Configurations = p.write(configurations)
	if want.Policy != nil {
		// Routing to a queue or a project that is not there would fail every job.
		if mismatches := want.Policy.Mismatches(s.Complexes, s.allQueues, s.projects); mismatches != nil {
			return p, errors.Join(mismatches...)
		}
		if s.Configurations, err = p.addJSV(s.Configurations, want.Path); err != nil {
			return p, err
		}
	}

	p.later(want.planValues(s))
	if want.Hosts == nil && len(silent) == 0 {
		var moves plan
		moves, s.Configurations = want.planLauncher(s)
		p.later(moves)
	}
	if !want.hasHooks() {
		return p, nil
	}
	// A hook whose program is missing puts queues in error. A report shows that it is there.
	hooks, hooked, err := want.planHooks(s)
	if slices.ContainsFunc(silent, func(host string) bool { return slices.Contains(hooked, host) }) {
		p.note("the hooks are left out until the sensor reports on all of their hosts")
	} else {
		p.later(hooks)
	}
	return p, err
}

func (want Setup) planValues(s state) (p plan) {
	if slices.ContainsFunc(s.targets, awaitsFirstReport) {
		p.steps = []step{{say: "wait for the first reports, and store each GPU host's model, memory, capability and capacity"}}
	}
	p.noteTroubledHosts(s.targets)
	var capacities map[string]string
	count := want.Site.Defined(s.Complexes).Count
	if count.Per() != "" {
		capacities = p.capacities(s.targets, count, want.Force)
	} else {
		p.note("%s is not a consumable here, so GPUs are not counted; name another with \"consumable:\" in the configuration", count.Name)
	}
	changes := hostChanges{}
	for _, offer := range s.targets {
		values := ValuesToPin(offer, s.Complexes)
		if capacity := capacities[offer.Host]; capacity != "" {
			values = values.With(count.Name, capacity)
		}
		changes.add(offer.Host, values)
	}
	p.setValues(changes)
	return p
}
