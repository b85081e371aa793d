package qstat

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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
	read := func(option, file string) []byte {
		listing, err := c.run(ctx, "qconf", option)
		if err != nil {
			listing, _ = os.ReadFile(filepath.Join(c.Env.CommonDir(), file))
		}
		return listing
	}
	scheduler := read("-ssconf", "sched_configuration")
	jobs, _ := strconv.Atoi(entryIn(scheduler, "maxujobs"))
	global := read("-sconf", "configuration")
	tasks, _ := strconv.Atoi(entryIn(global, "max_aj_instances"))
	return Scheduler{jobs, tasks, entryIn(scheduler, "max_reservation") == "0", entryIn(global, "jsv_url")}
}

// Environment is a parallel environment.
type Environment struct {
	// Rule is its allocation_rule.
	Rule  string
	Slots int
}

// Environment reads one. It is zero for a wildcard, and where qconf is refused.
func (c Client) Environment(ctx context.Context, name string) Environment {
	listing, _ := c.run(ctx, "qconf", "-sp", name)
	slots, _ := strconv.Atoi(entryIn(listing, "slots"))
	return Environment{entryIn(listing, "allocation_rule"), slots}
}

// LimitsOf returns what a quota's rule, as SET/NAME or SET/NUMBER, allows of the resources. Where
// qconf is refused, that is known only while somebody's job counts against it; else it is "".
func (c Client) LimitsOf(ctx context.Context, rule string, resources []string) (string, error) {
	set, name, _ := strings.Cut(rule, "/")
	listing, _ := c.run(ctx, "qconf", "-srqs", set)
	number := 0
	for line := range strings.Lines(string(listing)) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "limit" {
			if number++; strconv.Itoa(number) == name || words[1] == "name" && words[2] == name {
				return words[len(words)-1], nil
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

func entryIn(listing []byte, name string) string {
	for line := range strings.Lines(string(listing)) {
		if fields := strings.Fields(line); len(fields) == 2 && fields[0] == name {
			return fields[1]
		}
	}
	return ""
}
