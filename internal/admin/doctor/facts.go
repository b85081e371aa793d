package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/admin/setup"
	"gpusensor/internal/admin/status"
	"gpusensor/internal/admin/survey"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
	"gpusensor/sensor"
)

// Options say what to examine.
type Options struct {
	Config, Replay string
	// Path is where this program is, and RunDir is state.RunDir on a real host.
	Path, RunDir string
	Cluster      cluster.Client
}

// facts are all that the checks go by.
type facts struct {
	// State has the cluster, unless there is a clusterError, and the files that setup keeps.
	plan.State
	clusterError error
	qmaster      string
	config       config.Config
	// configLoadError is that of a configuration for which the defaults stand in.
	configLoadError error
	configErrors    []error
	// policy is nil where the configuration has none.
	policy      *policy.Policy
	policyError error
	here        thisHost
	trusted     trustedFiles

	// goals are what setup has been asked for, within the cover.
	goals     []plan.Goal
	cover     plan.Cover
	screening fit.Screening
	// statuses are the hosts as status --cluster shows them. They are read only while a job runs.
	statuses []status.ClusterHost
	// jobsError is that of working out the last two, which can take a question to qmaster.
	jobsError error
	// gaps are the hosts whose records the folder for usage records lacks.
	gaps       []accounting.Gap
	usageError error
	// unknownGroup is the failure to find a host group of the cover.
	unknownGroup error
	journal      events.Journal
	journalError error

	// The rest is derived.
	offers site.Offers
	survey survey.Survey
	// hooks are those of each queue instance, by its name.
	hooks map[string]hooks
	setup setupPlan
	// elsewhere has the findings of each other host with a sensor, unless that is among the outdated.
	elsewhere map[string][]attribute.Finding
	outdated  []string
}

// hooks are what runs before and after a queue instance's jobs.
type hooks struct {
	prolog, epilog cluster.Command
	// installed says that the prolog is gpusensor's, and enforced that it does more than observe.
	installed, enforced bool
}

func read(ctx context.Context, options Options) *facts {
	f := readShared(ctx, options, fit.ToScreen)
	if f.hasCluster() {
		f.screenJobs()
	}
	f.journal, f.journalError = events.Load(f.CommonDir)
	f.readThisHost(options)
	f.trusted = f.readTrustedFiles()
	return f
}

// readShared reads what is the same from every host. examine is as in [model.Parts].
func readShared(ctx context.Context, options Options, examine func(site.Site, []qstat.Row) []int) *facts {
	env := cell.Env(options.Cluster.Env)
	f := &facts{qmaster: env.Qmaster()}
	f.readConfiguration(options.Config, env.CommonDir())
	parts := model.Parts{Configuration: true, Jobs: true, Supplies: true, Examine: examine}
	f.clusterError = f.readCluster(ctx, model.Reader{Client: options.Cluster}, parts, options.Path)
	return f
}

func (f *facts) readConfiguration(explicit, commonDir string) {
	f.config, f.configLoadError = config.Load(explicit, commonDir)
	f.configErrors = ConfigErrors(f.config)
	if f.policy, f.policyError = policy.Read(f.config); !policy.Present(f.config) {
		f.policy = nil
	}
	f.Files, _ = plan.LoadFiles(commonDir, f.config.Consumable, cluster.State{}) // Files has each one's error
}

func (f *facts) readCluster(ctx context.Context, reader model.Reader, parts model.Parts, path string) (err error) {
	hasBudgets := f.policy != nil && f.policy.Budgets != nil
	parts.Tickets = f.HasFairShare() || hasBudgets || tended.In(f.CommonDir).Tickets().Exists()
	if f.Cluster, err = reader.Read(ctx, f.Stored, parts); err == nil {
		f.Members, err = setup.MembersOf(ctx, reader.Client, f.RememberedGroups())
	}
	if err != nil {
		f.Cluster = model.Cluster{State: cluster.State{Flavour: reader.Flavour(ctx)}}
		return err
	}
	f.recallIntent(path)
	f.CommonMount = setup.MountOf(reader.Env)
	f.MayWrite, f.MissingLinks = true, setup.MissingLinks(f.goals[0].Path)
	resolved, unknownGroup := setup.Resolve(ctx, reader.Client, f.goals)
	if f.unknownGroup = unknownGroup; unknownGroup == nil {
		f.goals = resolved
	}
	f.derive()
	f.setup.failure = cmp.Or(unknownGroup, f.setup.failure)
	if f.Stored.UsageDir != "" {
		records := accounting.Reader{Timeout: min(reader.Timeout, 5*time.Second)}
		var arrivals []accounting.Arrival
		if arrivals, f.usageError = records.Folder(usage.Folder(f.Stored.UsageDir)); f.usageError == nil {
			f.gaps = accounting.Gaps(arrivals, f.offers, f.Stored.Digest, time.Time{})
		}
	}
	return nil
}

// screenJobs is for the findings about jobs and stranded cards, which tend does not tell of.
func (f *facts) screenJobs() {
	f.screening, f.jobsError = fit.Screen(&f.Cluster)
	if f.jobsError == nil && slices.ContainsFunc(f.Jobs, func(job qstat.Row) bool { return !job.Waits() }) {
		var now status.Cluster
		now, f.jobsError = status.OfCluster(&f.Cluster)
		f.statuses = now.Hosts
	}
}

// recallIntent takes a cluster that is not set up to want plain setup, with the program at path.
func (f *facts) recallIntent(path string) {
	intent, _ := f.Intent()
	settings, _ := f.config.Sensor()
	complexes := plan.Complexes{Attributes: sensor.Options(settings.Groups())}
	f.cover = intent.Cover
	options := plan.Options{Path: path, Consumable: f.config.Consumable, Complexes: complexes}
	if f.policyError == nil {
		options.Rules = f.policy
	}
	f.goals = intent.WithoutSiteFile().Goals(options)
}

// derive works out what several checks need.
func (f *facts) derive() {
	f.offers = f.Site.Offers(f.Hosts)
	f.survey = survey.Take(survey.SitesOwn(f.Cluster.State, f.Stored, f.goals[0].Told.Ignore), f.Jobs, nil)
	f.deriveHooks()
	f.setup = f.askSetup()
}

func (f *facts) deriveHooks() {
	f.hooks = map[string]hooks{}
	for _, i := range f.Instances {
		prolog, epilog := i.Hook("prolog", f.Configurations), i.Hook("epilog", f.Configurations)
		installed := prolog.Calls("prolog")
		f.hooks[i.Name()] = hooks{prolog, epilog, installed, installed && !prolog.Observes()}
	}
}

func (f *facts) hasCluster() bool { return f.clusterError == nil }

func (f *facts) hostsWhere(holds func(site.Offer) bool) []string {
	return f.offers.Where(holds).Hosts()
}

// anywhere reports whether the hooks of some queue instance pass.
func (f *facts) anywhere(passes func(hooks) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.hooks)), passes)
}

// anyHooks reports whether those of some queue on the host pass.
func (f *facts) anyHooks(o site.Offer, passes func(hooks) bool) bool {
	return slices.ContainsFunc(o.Queues, func(queue string) bool { return passes(f.hooks[queue+"@"+o.Host]) })
}

// offerOf takes one of the cluster's hosts.
func (f *facts) offerOf(host string) site.Offer {
	return f.offers[slices.IndexFunc(f.Hosts, func(h cluster.Host) bool { return h.Name == host })]
}

// instancesWhere returns the names of the queue instances for which holds is true.
func (f *facts) instancesWhere(holds func(qstat.QueueInstance) bool) (names []string) {
	for _, i := range f.QueueInstances() {
		if holds(i) {
			names = append(names, i.Name)
		}
	}
	return names
}
