// Package cluster reads a cell's configuration through qconf, in a number of calls that
// does not grow with the number of hosts.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/hint"
	"gpusensor/qconf"
)

// Client reads and writes a cell's objects.
type Client struct {
	qconf.Client
	// Progress, unless nil, is told how many hosts have been read. It may be called concurrently.
	Progress func(done, total int)
}

// Names returns what an option such as -sel or -sql lists.
func (c Client) Names(ctx context.Context, option string) ([]string, error) {
	out, err := c.Run(ctx, option)
	// For an empty list qconf fails with "no execution host defined" or the like.
	f, failed := errors.AsType[*cell.Failure](err)
	if failed && strings.HasPrefix(f.Message, "no ") && strings.HasSuffix(f.Message, "defined") {
		return nil, nil
	}
	return strings.Fields(out), err
}

// Objects reads the named objects in one call, with an option such as -se. firstEntry is the
// entry that each object begins with, such as hostname.
func (c Client) Objects(ctx context.Context, option, firstEntry string, names []string) ([]Object, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var args []string
	for _, name := range names {
		args = append(args, option, name)
	}
	out, err := c.Run(ctx, args...)
	return parseObjects(out, firstEntry), err
}

// All is Objects for every object of a kind. For -sq it takes the names from -sql, and so on.
func (c Client) All(ctx context.Context, option, firstEntry string) ([]Object, error) {
	names, err := c.Names(ctx, option+"l")
	if err != nil {
		return nil, err
	}
	return c.Objects(ctx, option, firstEntry, names)
}

// Flavour is the first word of what the Grid Engine says of its version, such as SGE or OCS.
type Flavour string

// Flavour asks the qconf that is installed here.
func (c Client) Flavour(ctx context.Context) Flavour {
	help, _ := c.Run(ctx, "-help")
	word, _, _ := strings.Cut(help, " ")
	return Flavour(word)
}

// UsesScopes reports whether the flavour can move jobs to systemd scopes.
func (f Flavour) UsesScopes() bool { return f == "OCS" || f == "GCS" }

// HasUsagePatterns reports whether reporting_params can pass a job's further figures on to qacct.
func (f Flavour) HasUsagePatterns() bool { return f.UsesScopes() }

// MisreadsNoDefault reports whether a resource quota on an RSMAP with the default NONE can stop jobs
// that do not request it.
func (f Flavour) MisreadsNoDefault() bool { return f.UsesScopes() }

// HasPerHostConsumables reports whether a consumable can be charged once on each host.
func (f Flavour) HasPerHostConsumables() bool { return f.UsesScopes() || f == "UGE" || f == "AGE" }

// Access says which hosts qmaster answers.
type Access struct{ Submit, Admin []string }

// Access reads the submit and the admin hosts.
func (c Client) Access(ctx context.Context) (a Access, err error) {
	if a.Submit, err = c.hostsIn(ctx, "-ss"); err != nil {
		return a, err
	}
	a.Admin, err = c.hostsIn(ctx, "-sh")
	return a, err
}

// hostsIn is Names for a list that may have @groups, as from Open Cluster Scheduler 9.2 on.
func (c Client) hostsIn(ctx context.Context, option string) (hosts []string, err error) {
	names, err := c.Names(ctx, option)
	var resolve []string
	for _, name := range names {
		if strings.HasPrefix(name, "@") {
			resolve = append(resolve, "-shgrp_resolved", name)
		} else {
			hosts = append(hosts, name)
		}
	}
	if resolve == nil {
		return hosts, err
	}
	members, err := c.Run(ctx, resolve...)
	return append(hosts, strings.Fields(members)...), err
}

// IsAdmin reports whether qconf works on the host.
func (a Access) IsAdmin(host string) bool { return slices.Contains(a.Admin, host) }

// MayRunQstat reports whether qstat works on the host.
func (a Access) MayRunQstat(host string) bool {
	return a.IsAdmin(host) || slices.Contains(a.Submit, host)
}

// RequireManager fails unless this user may change the cell.
func (c Client) RequireManager(ctx context.Context) error {
	managers, err := c.Names(ctx, "-sm")
	if err != nil {
		return err
	}
	me, err := user.Current()
	if err != nil {
		return fmt.Errorf("cannot tell who you are: %w", err)
	}
	// A manager may also be a whole user set or group, which only qmaster can resolve.
	isSet := func(name string) bool { return strings.HasPrefix(name, "@") }
	if !slices.Contains(managers, me.Username) && !slices.ContainsFunc(managers, isSet) {
		return hint.Errorf("run as a manager (qconf -sm lists them), or preview with --dry-run",
			"cannot change the cluster: %q is not a Grid Engine manager", me.Username)
	}
	return nil
}
