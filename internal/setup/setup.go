package setup

import (
	"context"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// Setup says what a cluster is to have.
type Setup struct {
	Complexes
	// Path is where the program is on the hosts.
	Path string
	// Hosts are hosts and @groups; nil for all.
	Hosts []string
	// Wait bounds the wait for first reports; 0 derives it from load_report_time.
	Wait time.Duration
}

// Setup installs the sensor, waits for its reports and then makes the changes that need them.
func (r Runner) Setup(ctx context.Context, want Setup) (err error) {
	if want.Hosts != nil {
		if want.Hosts, err = r.Cluster.Resolve(ctx, want.Hosts); err != nil {
			return err
		}
	}
	var hosts []cluster.Host
	makePlan := func(ctx context.Context) (plan, error) {
		var state cluster.State
		if state, hosts, err = r.read(ctx, want); err != nil {
			return plan{}, err
		}
		return want.plan(state, hosts)
	}
	p, proceed, err := r.agree(ctx, makePlan)
	if !proceed {
		return err
	}
	if err := r.apply(ctx, slices.DeleteFunc(p.steps, func(s step) bool { return s.late })); err != nil {
		return err
	}
	if err := r.awaitReports(ctx, want); err != nil {
		return err
	}
	if p, err = makePlan(ctx); err != nil {
		return err
	}
	silent := cluster.HostNames(awaited(hosts))
	// A first report that came after this plan was made is no failure to apply it.
	if err := r.finish(ctx, p, func(ctx context.Context) (plan, error) {
		state, now, err := r.read(ctx, want)
		if err != nil {
			return plan{}, err
		}
		return want.plan(state, slices.DeleteFunc(now, func(h cluster.Host) bool { return slices.Contains(silent, h.Name) }))
	}); err != nil {
		return err
	}
	if len(silent) > 0 {
		return hint.Errorf("check there that `echo | "+want.Path+"` prints a report, then run setup again",
			"no report from %s", strings.Join(silent, ", "))
	}
	r.say("Set up: %s.", summary(hosts))
	return nil
}

func summary(hosts []cluster.Host) string {
	gpus, gpuHosts := 0, 0
	for _, h := range hosts {
		if count := h.Count("cuda.count"); h.Sound() && count > 0 {
			gpus, gpuHosts = gpus+count, gpuHosts+1
		}
	}
	return text.Count(gpus, "GPU") + " on " + text.Count(gpuHosts, "host")
}

// read returns the cluster and those of its hosts that are to be set up.
func (r Runner) read(ctx context.Context, want Setup) (cluster.State, []cluster.Host, error) {
	state, err := r.Cluster.State(ctx)
	return state, slices.DeleteFunc(slices.Clone(state.Hosts), func(h cluster.Host) bool {
		return want.Hosts != nil && !slices.Contains(want.Hosts, h.Name)
	}), err
}

func (want Setup) plan(state cluster.State, hosts []cluster.Host) (p plan, err error) {
	if state.Complexes, err = p.addComplexes(state.Complexes, want.Definitions(state.Hosts), want.Force); err != nil {
		return p, err
	}
	sensors := newEdit(state.Configurations)
	p.addSensor(sensors, want.Path, hosts, want.Hosts == nil)
	state.Configurations = p.write(sensors)

	var late plan
	if pending := awaited(hosts); len(pending) > 0 {
		late.steps = []step{{say: "wait for the first reports, and store each GPU host's model, memory and capability"}}
	}
	late.noteTroubledHosts(hosts)
	changes := hostChanges{}
	for _, h := range hosts {
		changes.add(h.Name, StalePins(h, state.Complexes))
	}
	late.setValues(changes)
	p.later(late)
	return p, nil
}
