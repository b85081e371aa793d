package setup

import (
	"context"
	"reflect"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
)

// Preview says what setup would do to a cluster that the caller has read, if root ran it. It leaves
// out the policy and the folder for usage records.
type Preview struct {
	runner  Runner
	state   state
	options Options
	intent  Intent
	isSetUp bool
}

// Preview reads only the files in the common directory. It takes one that is damaged to be absent.
func (r Runner) Preview(c cluster.State, jobs []qstat.Row, queueStates []cluster.Instance, options Options) Preview {
	s := state{State: c, jobs: jobs, queueStates: queueStates, commonDir: r.commonDir(), mayWrite: true}
	s.reservations = func() ([]qstat.Reservation, error) { return nil, nil } // they only hold a step up
	_ = s.loadFiles(options.Consumable)
	intent, isSetUp := s.intent()
	// The site file has the counts and the layouts, and a plan starts from that.
	intent = Intent{Path: intent.Path, Cover: intent.Cover, Ignore: intent.Ignore, Devices: intent.Devices}
	return Preview{r, s, options, intent, isSetUp}
}

// Cover is nil for a cluster that plain setup covers, and for one that is not set up.
func (v Preview) Cover() Cover { return v.intent.Cover }

func (v Preview) plan(want pass) (*run, plan, error) {
	u := &run{pass: want, state: v.state}
	u.State.Queues, u.LeavesUsageDir = slices.Clone(v.state.Queues), true
	p, err := u.plan()
	return u, p, err
}

// Pending says what it takes to bring the cluster back to what it has been set up with, and
// whether some of that is about the hooks.
func (v Preview) Pending(ctx context.Context) (steps []string, lacksHooks bool) {
	if !v.isSetUp || v.intent.Path == "" {
		return nil, false
	}
	isHook := func(c Change) bool {
		return c.Entry == cluster.ShepherdCmd || c.Kind == noticeKind || slices.Contains(queueHooks, c.Entry)
	}
	passes, _ := v.runner.resolve(ctx, v.intent.passes(v.options))
	for _, want := range passes {
		_, p, err := v.plan(want)
		for _, step := range p.steps {
			if err == nil && step.changes != nil && !slices.Contains(steps, step.say) {
				steps, lacksHooks = append(steps, step.say), lacksHooks || slices.ContainsFunc(step.changes, isHook)
			}
		}
	}
	return steps, lacksHooks
}

// HostChanges has, for each host, the names in its complex_values that setup would change, and ""
// if it would change its layout. It is nil where setup would stop, and say why.
func (v Preview) HostChanges(force bool) map[string][]string {
	want := Intent{Path: v.intent.Path, Ignore: v.intent.Ignore, Cover: Cover{{Hooks: NoHooks}}}.passes(v.options)[0]
	want.Force = force
	u, p, err := v.plan(want)
	if err != nil {
		return nil
	}
	names := map[string][]string{}
	for _, host := range u.state.Hosts {
		if !reflect.DeepEqual(u.site.Layouts[host.Name], u.stored.Layouts[host.Name]) {
			names[host.Name] = []string{""}
		}
	}
	for _, step := range p.steps {
		for _, c := range step.changes {
			if c.Kind == hostKind {
				names[c.Object] = append(names[c.Object], c.Entry)
			}
		}
	}
	return names
}
