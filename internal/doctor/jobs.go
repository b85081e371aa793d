package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/cluster"
	"gpusensor/internal/pattern"
	"gpusensor/internal/qstat"
	"gpusensor/internal/setup"
	"gpusensor/internal/text"
	"gpusensor/internal/units"
)

func (d *doctor) managedHosts(f facts) []string {
	return f.hostsWhere(func(h cluster.Host) bool { return h.HasGPUs(d.config.Consumable) && h.Count("cuda.mig") == 0 })
}

func (d *doctor) checkHooks(f facts) {
	d.section("hooks")
	hosts := d.managedHosts(f)
	lacking := map[string][]string{}
	var hooked, unprivileged []string
	for _, i := range f.instances {
		prolog := i.Hook("prolog", f.Configurations)
		if !slices.Contains(hosts, i.Host) {
			continue
		}
		if !prolog.Calls("prolog") || prolog.User() == "" || !i.Hook("epilog", f.Configurations).Calls("epilog") {
			lacking[i.Queue] = append(lacking[i.Queue], i.Host)
		} else if prolog.User() != "root@" {
			unprivileged = append(unprivileged, i.Name())
		}
		if prolog.Calls("prolog") && !slices.Contains(hooked, i.Host) {
			hooked = append(hooked, i.Host)
		}
	}
	for _, queue := range f.queues {
		name := queue.Get("qname")
		hookedByDefault := func(hook string) bool {
			standard, _ := cluster.Overrides(queue.Get(hook))
			return cluster.Command(standard).Calls(hook) || standard == "" && cluster.Command(f.Global.Get(hook)).Calls(hook)
		}
		if hookedByDefault("prolog") && hookedByDefault("epilog") {
			d.wrongOn(lacking[name], "gpusensor setup --queue "+name+" --hosts NAMES", "those of "+name+" are overridden for %s")
		} else {
			d.wrongOn(lacking[name], "gpusensor setup --queue "+name, "missing from "+name+", whose jobs can open any GPU on %s")
		}
	}
	if unprivileged != nil {
		d.note("not run as root, so jobs are not confined, in %s", text.Some(unprivileged))
	}
	if cluster.Command(f.Global.Get("shepherd_cmd")).Calls("shepherd") {
		d.wrongOn(slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return cluster.Command(f.Setting(host, "shepherd_cmd")).Calls("shepherd") }),
			"gpusensor setup --parallel --hosts NAMES", "the task wrapper is overridden for %s")
	}
	d.wrongOn(slices.DeleteFunc(slices.Clone(hooked), f.access.MayRunQstat), "qconf -as NAMES", "they need qstat, which may not be run on %s")
	d.wrongOn(slices.DeleteFunc(hooked, func(host string) bool { return !f.KeepsActive(host) }),
		"take it out of execd_params: qconf -mconf", "KEEP_ACTIVE makes a requeued job run again for ever on %s")
}

func (d *doctor) checkQueuesAndJobs(ctx context.Context, f facts) {
	d.section("queues and jobs")
	client := qstat.Client{Env: d.Cluster.Env, Timeout: d.Cluster.Timeout}
	inError, err := client.QueuesIn(ctx, "E")
	if err != nil {
		d.failed(err, "check that qstat -f works")
		return
	}
	d.wrongOn(inError, "see why with qstat -f -explain E, then: qmod -cq NAMES", "in error: %s")
	hosts := d.managedHosts(f)
	closed, _ := client.QueuesIn(ctx, "dDsSC")
	closed = slices.DeleteFunc(closed, func(instance string) bool {
		return !slices.Contains(hosts, instance[strings.IndexByte(instance, '@')+1:])
	})
	if len(closed) > 0 {
		d.note("disabled or suspended: %s", text.Some(closed))
	}
	rows, err := client.Jobs(ctx, d.config.Consumable, "-s", "p", "-u", "*")
	if err != nil {
		d.failed(err, "check that qstat works")
	}
	offers := offersOf(f.Hosts, d.config.Consumable)
	failed, hopeless := map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		if row.Amount > 0 && strings.Contains(row.State, "E") {
			failed[strconv.Itoa(row.Number)] = true
		} else if row.Amount > 0 && !slices.ContainsFunc(offers, func(o offer) bool { return o.suits(row) }) {
			hopeless[strconv.Itoa(row.Number)] = true
		}
	}
	d.wrongOn(slices.Sorted(maps.Keys(failed)), "do as the job's output says; if it need not be submitted again: qmod -cj NAMES", "GPU jobs in error: %s")
	d.wrongOn(slices.Sorted(maps.Keys(hopeless)), "compare with gpusensor status --cluster, and match a model as in '*h100*'; then: qdel NAMES",
		"jobs wait for a number, model or size of GPUs that no host has: %s")
}

// offer is the GPUs of one kind of host.
type offer struct {
	count, memory float64
	model         string
}

func offersOf(hosts []cluster.Host, consumable string) (offers []offer) {
	for _, h := range hosts {
		value := func(name string) string { return cmp.Or(h.Values.Get(name), h.Load.Get(name)) }
		o := offer{model: value("cuda.model")}
		o.count, _ = units.Number(setup.Capacity(h, consumable))
		if o.memory, _ = units.Number(value("cuda.mem")); !slices.Contains(offers, o) {
			offers = append(offers, o)
		}
	}
	return offers
}

func (o offer) suits(job qstat.Row) bool {
	return job.Amount <= o.count && job.Memory <= o.memory && (job.Model == "" || pattern.MatchFold(job.Model, o.model))
}
