package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/wait"
)

// Host is an execution host. One whose name no longer resolves has only its Name.
type Host struct {
	Name string
	// Values are its complex_values, and Load what its execd last reported.
	Values, Load    Object
	ReportVariables string
	Access          AccessLists
	// Instances are its queues. Only State fills them in.
	Instances []Instance
}

// AccessLists say who may use a host or a queue: its user_lists, xuser_lists, projects and xprojects.
type AccessLists [4]string

// AccessOf returns those of a host or a queue instance.
func AccessOf(o Object) AccessLists {
	return AccessLists{o.Get("user_lists"), o.Get("xuser_lists"), o.Get("projects"), o.Get("xprojects")}
}

// Up reports whether qmaster hears from the host.
func (h Host) Up() bool { return h.Load.Get("load_avg") != "" }

// GlobalHost reads the values that hold for the whole cluster.
func (c Client) GlobalHost(ctx context.Context) (Host, error) {
	objects, err := c.Objects(ctx, "-se", "hostname", []string{"global"})
	if len(objects) == 0 {
		return Host{}, err
	}
	return hostFrom("global", objects[0]), err
}

func hostFrom(name string, o Object) Host {
	return Host{
		Name: name, Values: ParseAssignments(o.Get("complex_values")), Load: ParseAssignments(o.Get("load_values")),
		ReportVariables: o.Get("report_variables"), Access: AccessOf(o),
	}
}

// HostNames returns the names of hosts.
func HostNames(hosts []Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return names
}

// AllHosts reads every execution host.
func (c Client) AllHosts(ctx context.Context) ([]Host, error) {
	names, err := c.Names(ctx, "-sel")
	if err != nil {
		return nil, err
	}
	return c.Hosts(ctx, names)
}

// Hosts reads the named execution hosts, in a few batches at the same time.
func (c Client) Hosts(ctx context.Context, names []string) ([]Host, error) {
	const smallestBatch, mostBatches = 100, 8
	batches := slices.Collect(slices.Chunk(names, max(smallestBatch, len(names)/mostBatches+1)))
	hosts := make([][]Host, len(batches))
	var calls []func() error
	var done atomic.Int64
	for i, batch := range batches {
		calls = append(calls, func() (err error) {
			hosts[i], err = c.batchOfHosts(ctx, batch)
			if c.Progress != nil {
				c.Progress(int(done.Add(int64(len(batch)))), len(names))
			}
			return err
		})
	}
	if err := wait.All(calls...); err != nil {
		return nil, err
	}
	return slices.Concat(hosts...), nil
}

// batchOfHosts gives qconf many -se at once. Where it stops early, the next call goes on from there.
func (c Client) batchOfHosts(ctx context.Context, names []string) ([]Host, error) {
	var hosts []Host
	for len(hosts) < len(names) {
		rest := names[len(hosts):]
		objects, err := c.Objects(ctx, "-se", "hostname", rest)
		for i, o := range objects[:min(len(objects), len(rest))] {
			if _, complete := o.Lookup("load_values"); !complete || !SameHost(o.Get("hostname"), rest[i]) {
				return nil, errors.Join(err, fmt.Errorf("cannot read the output of qconf -se %s", rest[i]))
			}
			hosts = append(hosts, hostFrom(rest[i], o))
		}
		failure, failed := errors.AsType[*cell.Failure](err)
		switch {
		case failed && strings.Contains(failure.Message, "resolve hostname") && len(hosts) < len(names):
			hosts = append(hosts, Host{Name: names[len(hosts)]})
		case err != nil:
			return nil, err
		case len(objects) == 0:
			return nil, fmt.Errorf("qconf -se %s printed nothing", rest[0])
		}
	}
	return hosts, nil
}

// SameHost compares host names, of which one may lack its domain.
func SameHost(a, b string) bool {
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// HasHost reports whether one of the names is the SameHost.
func HasHost(names []string, host string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return SameHost(name, host) })
}

// ErrNoHost is wrapped by Resolve for an item that stands for none.
var ErrNoHost = errors.New("names no execution host")

// Resolver turns the names that people give into execution hosts, which it lists only once.
type Resolver struct {
	hosts     func() ([]string, error)
	membersOf func(group string) (string, error)
}

// Resolver returns one that answers until ctx ends.
func (c Client) Resolver(ctx context.Context) Resolver {
	return Resolver{
		hosts:     sync.OnceValues(func() ([]string, error) { return c.Names(ctx, "-sel") }),
		membersOf: func(group string) (string, error) { return c.Run(ctx, "-shgrp_resolved", group) },
	}
}

// Resolve returns the execution hosts that a list of hosts and @groups stands for. A
// group's other members are skipped.
func (r Resolver) Resolve(list ...string) ([]string, error) {
	known, err := r.hosts()
	if err != nil {
		return nil, err
	}
	var resolved []string
	for _, item := range list {
		members := []string{item}
		if strings.HasPrefix(item, "@") {
			out, err := r.membersOf(item)
			if err != nil {
				return nil, hint.With(err, "qconf -shgrpl lists the host groups")
			}
			members = strings.Fields(out)
		}
		before := len(resolved)
		for _, member := range members {
			if slices.Contains(known, member) {
				resolved = append(resolved, member)
			} else if i := slices.IndexFunc(known, func(name string) bool { return SameHost(name, member) }); i >= 0 {
				resolved = append(resolved, known[i])
			}
		}
		if len(resolved) == before {
			return nil, hint.Errorf("qconf -sel lists the execution hosts", "%q %w", item, ErrNoHost)
		}
	}
	slices.Sort(resolved)
	return slices.Compact(resolved), nil
}
