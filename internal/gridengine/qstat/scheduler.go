package qstat

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// BuiltInWaitingWeight makes an hour count as a slot does. Grid Engine's installer replaces it with 0.
const BuiltInWaitingWeight = "0.278000"

// Scheduler is the part of the scheduler's configuration that keeps jobs waiting.
type Scheduler struct {
	// JobsPerUser is maxujobs, and TasksPerArray max_aj_instances; 0 if there is no limit, or if it is not known.
	JobsPerUser, TasksPerArray int
	// IsRead says that the next two are known.
	IsRead bool
	// MostReservations is max_reservation, and DefaultDuration the seconds for which a job without
	// h_rt is expected to run, which may be infinite.
	MostReservations int
	DefaultDuration  float64
	// WaitingWeight is weight_waiting_time, or else what setup makes it.
	WaitingWeight float64
	// JSV is the global jsv_url; "" if that is not known. Alterable is jsv_allowed_mod, which is empty for "none".
	JSV       string
	Alterable []string
	// RefusesHost says that qmaster answers qconf and qmod only on admin hosts, and that this is none.
	RefusesHost bool
}

// NeverReserves reports whether -R y is known to have no effect.
func (s Scheduler) NeverReserves() bool { return s.IsRead && s.MostReservations == 0 }

// Forbids reports whether qmaster is known to refuse qalter, even to a manager, for one of these options.
func (s Scheduler) Forbids(job Submission, options ...string) bool {
	if s.JSV == "" || strings.EqualFold(s.JSV, "none") {
		return false
	}
	scope := ""
	if job.hasSets {
		scope = "global_"
	}
	needed := map[string][]string{
		"-l": {scope + "l_hard"}, "-q": {scope + "q_hard"}, "-pe": {"pe_name", "pe_min"}, "-R": {"R"}, "-h": {"h"},
	}
	isBarred := func(name string) bool { return !slices.Contains(s.Alterable, name) }
	return len(s.Alterable) == 0 ||
		slices.ContainsFunc(options, func(option string) bool { return slices.ContainsFunc(needed[option], isBarred) })
}

// Allows reports whether qalter is known to work with these options.
func (s Scheduler) Allows(job Submission, options ...string) bool {
	return s.JSV != "" && !s.Forbids(job, options...)
}

// Scheduler reads what it can. Where qconf is refused, classic spooling has the same in a file.
func (c Client) Scheduler(ctx context.Context) Scheduler {
	var s Scheduler
	read := func(option, file string) cluster.Object {
		listing, err := c.run(ctx, "qconf", option)
		if err != nil {
			s.RefusesHost = errors.Is(err, cell.ErrDenied)
			listing, _ = os.ReadFile(filepath.Join(c.Env.CommonDir(), file))
		}
		return cluster.ParseEntries(string(listing))
	}
	scheduler, global := read("-ssconf", "sched_configuration"), read("-sconf", "configuration")
	s.Alterable = cluster.SplitList(global.Get("jsv_allowed_mod"))
	s.JSV, _ = global.Lookup("jsv_url")
	s.JobsPerUser, _ = strconv.Atoi(scheduler.Get("maxujobs"))
	s.TasksPerArray, _ = strconv.Atoi(global.Get("max_aj_instances"))
	most, err := strconv.Atoi(scheduler.Get("max_reservation"))
	s.MostReservations, s.IsRead = most, err == nil
	s.WaitingWeight, _ = Amount(cmp.Or(scheduler.Get("weight_waiting_time"), BuiltInWaitingWeight))
	s.DefaultDuration, _ = syntax.Seconds(scheduler.Get("default_duration"))
	return s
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
