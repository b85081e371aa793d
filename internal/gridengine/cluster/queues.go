package cluster

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Instance is a queue on one host, with the values that are in force there.
type Instance struct {
	Queue, Host string
	Object
}

// Name returns queue@host.
func (i Instance) Name() string { return i.Queue + "@" + i.Host }

// Values returns the instance's complex_values. For an instance, qconf prints blanks between them.
func (i Instance) Values() Object {
	return ParseAssignments(blankBeforeName().ReplaceAllString(i.Get("complex_values"), ",$1"))
}

var blankBeforeName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[ ,]+([^ ,=()]+=)`) })

// Hook returns the prolog or epilog that runs for the instance. A queue's replaces that of
// the configuration.
func (i Instance) Hook(name string, configurations Configurations) Command {
	command := Command(cmp.Or(i.Get(name), configurations.Setting(i.Host, name)))
	if configurations.CoversQueues(i.Host) {
		return command.WithHook(name, LauncherOf(configurations.Setting(i.Host, ShepherdCmd)))
	}
	return command
}

// Instances reads the queue instances that a pattern such as *@* matches.
func (c Client) Instances(ctx context.Context, pattern string) ([]Instance, error) {
	objects, err := c.Objects(ctx, "-sq", "qname", []string{pattern})
	if err != nil && strings.Contains(err.Error(), "No cluster queue or queue instance matches") {
		return nil, nil
	}
	instances := make([]Instance, len(objects))
	for i, o := range objects {
		instances[i] = Instance{o.Get("qname"), o.Get("hostname"), o}
	}
	return instances, err
}

// HasProlog reports whether any queue on the host has this program's prolog hand out cards.
func (c Client) HasProlog(ctx context.Context, host string) (bool, error) {
	instances, err := c.Instances(ctx, "*@"+host)
	if err != nil || len(instances) == 0 {
		return false, err
	}
	configurations := c.configurationsOf(ctx, instances[0].Host)
	runsProlog := func(i Instance) bool {
		prolog := i.Hook("prolog", configurations)
		return prolog.Calls("prolog") && !prolog.Observes()
	}
	return slices.ContainsFunc(instances, runsProlog), nil
}

func (c Client) configurationsOf(ctx context.Context, host string) Configurations {
	// For a host without a configuration of its own qconf fails, but prints the global one.
	out, _ := c.Run(ctx, "-sconf", "global,"+host)
	return parseConfigurations(out)
}
