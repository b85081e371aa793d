package doctor

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/cluster"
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
	most := 0.0
	for _, h := range f.Hosts {
		capacity, _ := units.Number(setup.Capacity(h, d.config.Consumable))
		most = max(most, capacity)
	}
	failed, tooLarge := map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		if row.Amount > 0 && strings.Contains(row.State, "E") {
			failed[strconv.Itoa(row.Number)] = true
		} else if row.Amount > most {
			tooLarge[strconv.Itoa(row.Number)] = true
		}
	}
	d.wrongOn(slices.Sorted(maps.Keys(failed)), "the reason is in the job's output; then: qmod -cj NAMES", "GPU jobs in error: %s")
	d.wrongOn(slices.Sorted(maps.Keys(tooLarge)), "qdel NAMES", "jobs wait for more GPUs than any host has: %s")
}
