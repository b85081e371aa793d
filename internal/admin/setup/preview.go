package setup

import (
	"context"
	"reflect"
	"slices"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/sensor"
)

// The names by which doctor knows package plan.
type Options struct {
	Consumable string
	Attributes sensor.Options
}

const NoQueueForMIG = plan.NoQueueForMIG

var (
	MixedHosts, IndexOf, InstanceValues, QueuesClosedToMIG = plan.MixedHosts, plan.IndexOf, plan.InstanceValues, plan.QueuesClosedToMIG
	RulesWithoutCopies, QuotaSets, IsSensor, ValuesToPin   = plan.RulesWithoutCopies, plan.QuotaSets, plan.IsSensor, plan.ValuesToPin
)

func CheckRecord(dir string) error {
	f, _ := plan.LoadFiles(dir, "gpu", cluster.State{})
	return f.RecordError
}
func CheckIntent(dir string) error {
	f, _ := plan.LoadFiles(dir, "gpu", cluster.State{})
	return f.IntentError
}
func HidingGlobalShepherd(dir string, c cluster.Configurations, _ site.Site) []string {
	var s plan.State
	s.Configurations = c
	s.Files, _ = plan.LoadFiles(dir, "gpu", cluster.State{})
	return s.HidingGlobalShepherd()
}

// Preview says what setup would do to a cluster that the caller has read, if root ran it.
type Preview struct {
	client  cluster.Client
	state   plan.State
	options plan.Options
	intent  plan.Intent
	isSetUp bool
}

// Preview reads only the files in the common directory.
func (r Runner) Preview(c cluster.State, jobs []qstat.Row, _ []cluster.Instance, options Options) Preview {
	s := plan.State{Cluster: model.Cluster{State: c, Jobs: jobs}, HeadNode: plan.HeadNode{MayWrite: true}}
	s.Files, _ = plan.LoadFiles(r.commonDir(), options.Consumable, c)
	intent, isSetUp := s.Intent()
	return Preview{r.Cluster, s, plan.Options{Consumable: options.Consumable, Complexes: plan.Complexes{Attributes: options.Attributes}}, intent.Standing(), isSetUp}
}

// Cover is nil for a cluster that plain setup covers, and for one that is not set up.
func (v Preview) Cover() plan.Cover { return v.intent.Cover }

// Pending says what it takes to bring the cluster back to what it has been set up with.
func (v Preview) Pending(ctx context.Context) (steps []string, lacksHooks bool) {
	if !v.isSetUp || v.intent.Path == "" {
		return nil, false
	}
	goals, _ := Resolve(ctx, v.client, v.intent.Goals(v.options))
	for _, goal := range goals {
		wanted, err := plan.Want(goal, v.state)
		for _, step := range plan.Diff(v.state, wanted).Steps {
			if err == nil && step.Changes != nil && !slices.Contains(steps, step.Summary) {
				steps, lacksHooks = append(steps, step.Summary), lacksHooks || slices.ContainsFunc(step.Changes, plan.Change.IsHook)
			}
		}
	}
	return steps, lacksHooks
}

// HostChanges has, for each host, the names in its complex_values that setup would change.
func (v Preview) HostChanges(force bool) map[string][]string {
	goal := plan.Intent{Path: v.intent.Path, Ignore: v.intent.Ignore, Cover: plan.Cover{{Hooks: plan.NoHooks}}}.Goals(v.options)[0]
	goal.Force = force
	wanted, err := plan.Want(goal, v.state)
	if err != nil {
		return nil
	}
	names := map[string][]string{}
	for _, host := range v.state.Hosts {
		if !reflect.DeepEqual(wanted.Site.Layouts[host.Name], v.state.Stored.Layouts[host.Name]) {
			names[host.Name] = []string{""}
		}
	}
	for _, c := range plan.Diff(v.state, wanted).Changes {
		if c.Kind == plan.HostKind {
			names[c.Object] = append(names[c.Object], c.Entry)
		}
	}
	return names
}
