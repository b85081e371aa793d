package qstat

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
)

// Scheduler is the part of the scheduler's configuration that keeps jobs waiting.
type Scheduler struct {
	// JobsPerUser is maxujobs, and TasksPerArray max_aj_instances; 0 if there is no limit, or if it is not known.
	JobsPerUser, TasksPerArray int
	// NeverReserves says that -R y is known to have no effect.
	NeverReserves bool
	// JSV is the global jsv_url; "" if that is not known.
	JSV string
}

// Scheduler reads what it can. Where qconf is refused, classic spooling has the same in a file.
func (c Client) Scheduler(ctx context.Context) Scheduler {
	read := func(option, file string) cluster.Object {
		listing, err := c.run(ctx, "qconf", option)
		if err != nil {
			listing, _ = os.ReadFile(filepath.Join(c.Env.CommonDir(), file))
		}
		return cluster.ParseEntries(string(listing))
	}
	scheduler, global := read("-ssconf", "sched_configuration"), read("-sconf", "configuration")
	jobs, _ := strconv.Atoi(scheduler.Get("maxujobs"))
	tasks, _ := strconv.Atoi(global.Get("max_aj_instances"))
	jsv, _ := global.Lookup("jsv_url")
	return Scheduler{jobs, tasks, scheduler.Get("max_reservation") == "0", jsv}
}

// Environment is a parallel environment.
type Environment struct {
	Rule  cluster.AllocationRule
	Slots int
}

// Environment reads one. It is zero for a wildcard, and where qconf is refused.
func (c Client) Environment(ctx context.Context, name string) Environment {
	listing, _ := c.run(ctx, "qconf", "-sp", name)
	environment := cluster.ParseEntries(string(listing))
	slots, _ := strconv.Atoi(environment.Get("slots"))
	return Environment{cluster.AllocationRuleOf(environment), slots}
}

// LimitsOf returns what a quota's rule, as SET/NAME or SET/NUMBER, allows of the resources. Where
// qconf is refused, that is known only while somebody's job counts against it; else it is "".
func (c Client) LimitsOf(ctx context.Context, rule string, resources []string) (string, error) {
	name, _, _ := strings.Cut(rule, "/")
	listing, _ := c.run(ctx, "qconf", "-srqs", name)
	for _, set := range cluster.ParseQuotas(string(listing)) {
		for i, parsed := range set.ParsedRules() {
			if rule == parsed.Name || rule == name+"/"+strconv.Itoa(i+1) {
				return parsed.Limits.Assignments(), nil
			}
		}
	}
	uses, err := c.Quotas(ctx, "*", resources)
	var limits []string
	for _, use := range uses {
		if limit := use.Limit.Resource + "=" + use.Limit.Most; use.Rule == rule && !slices.Contains(limits, limit) {
			limits = append(limits, limit)
		}
	}
	return strings.Join(limits, ","), err
}
