package cluster

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/hint"
)

// Configurations are the global configuration and those of the hosts that have their own.
type Configurations struct {
	Global Object
	Local  map[string]Object
}

// Setting returns the value in force on a host, whose own entry replaces the global one.
func (c Configurations) Setting(host, name string) string {
	if value, ok := c.Local[host].Lookup(name); ok {
		return emptyIfNone(value)
	}
	return c.Global.Get(name)
}

// ShepherdCmd is the entry that names the task wrapper.
const ShepherdCmd = "shepherd_cmd"

// HasWrapper reports whether the task wrapper starts the host's jobs and tasks.
func (c Configurations) HasWrapper(host string) bool {
	return c.CoversQueues(host) || Command(c.Setting(host, ShepherdCmd)).Calls("shepherd")
}

// CoversQueues reports whether the task wrapper also gives the jobs of every queue the hooks. It
// does under the program's own name, and not under ShepherdName.
func (c Configurations) CoversQueues(host string) bool {
	return filepath.Base(c.Setting(host, ShepherdCmd)) == ProgramName
}

func (c Configurations) execdParams(host string) []string {
	return SplitList(strings.ToUpper(c.Setting(host, "execd_params")))
}

// KeepsActive reports whether the host keeps the spool directories of ended jobs.
func (c Configurations) KeepsActive(host string) bool {
	return slices.ContainsFunc(c.execdParams(host), func(parameter string) bool {
		name, value, _ := strings.Cut(parameter, "=")
		return name == "KEEP_ACTIVE" && value != "FALSE" && value != "0"
	})
}

// SwitchedOff reports whether the host's execd_params set the parameter to false.
func (c Configurations) SwitchedOff(host, parameter string) bool {
	set := c.execdParams(host)
	return slices.Contains(set, parameter+"=FALSE") || slices.Contains(set, parameter+"=0")
}

// None returns the word for an empty entry as most of the global configuration spells it:
// Open Cluster Scheduler in capitals, the others not.
func (c Configurations) None() string {
	count := map[string]int{}
	for _, entry := range c.Global {
		count[entry.Value]++
	}
	if count["NONE"] > count["none"] {
		return "NONE"
	}
	return "none"
}

// Configurations reads the global configuration and every host's own.
func (c Client) Configurations(ctx context.Context) (Configurations, error) {
	hosts, err := c.Names(ctx, "-sconfl")
	if err != nil {
		return Configurations{}, err
	}
	out, err := c.Run(ctx, "-sconf", strings.Join(append([]string{"global"}, hosts...), ","))
	if err != nil {
		return Configurations{}, err
	}
	all := parseConfigurations(out)
	// -Mconf replaces a whole configuration, so one that was read in part must not be used.
	if all.Global.Get("execd_spool_dir") == "" || len(all.Local) != len(hosts) || !strings.HasSuffix(out, "\n") {
		return Configurations{}, hint.Errorf("check what qconf -sconf prints; nothing is written until it can be read",
			"the output of qconf -sconf is empty or cut short")
	}
	return all, nil
}

// parseConfigurations reads the output of qconf -sconf, where a line "#name:" heads each configuration.
func parseConfigurations(out string) Configurations {
	all := Configurations{Local: map[string]Object{}}
	for _, section := range strings.Split("\n"+out, "\n#")[1:] {
		title, body, _ := strings.Cut(section, "\n")
		all.Local[strings.TrimSuffix(title, ":")] = append(Object{}, ParseEntries(body)...) // never nil
	}
	all.Global = all.Local["global"]
	delete(all.Local, "global")
	return all
}

// RewriteGlobal writes the global configuration back unchanged, and returns it. A running execd notices
// that it has gained or lost a configuration of its own only then.
func (c Client) RewriteGlobal(ctx context.Context) (Object, error) {
	all, err := c.Configurations(ctx)
	if err != nil {
		return nil, err
	}
	return all.Global, c.Load(ctx, "-Mconf", "global", all.Global.String())
}

// SchedulerConfiguration reads it. -Msconf refuses one that lacks an entry.
func (c Client) SchedulerConfiguration(ctx context.Context) (Object, error) {
	out, err := c.Run(ctx, "-ssconf")
	return ParseEntries(out), err
}
