package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
)

// edit is a change to the configurations in the making.
type edit struct {
	before cluster.Configurations
	cluster.Configurations
}

func newEdit(present cluster.Configurations) *edit {
	return &edit{present, cluster.Configurations{Global: present.Global, Local: maps.Clone(present.Local)}}
}

func (e *edit) setGlobal(name, value string) {
	if e.Global.Get(name) != value {
		e.Global = e.Global.With(name, cmp.Or(value, e.before.None()))
	}
}

func (e *edit) setLocal(host, name, value string) {
	e.Local[host] = e.Local[host].With(name, cmp.Or(value, e.before.None()))
}

// inherit lets the global value hold on host again.
func (e *edit) inherit(host, name string) {
	if e.Local[host] = e.Local[host].Without(name); len(e.Local[host]) == 0 {
		delete(e.Local, host)
	}
}

// write adds the steps that make the edit, and returns the configurations as they will be.
func (p *plan) write(e *edit) cluster.Configurations {
	if !slices.Equal(e.before.Global, e.Global) {
		p.load(describeEdit(e.before.Global, e.Global)+" in the global configuration", "-Mconf", "global", e.Global.String())
		p.changes(changesOfEntries(configurationKind, "global", e.before.Global, e.Global)...)
	}
	var gainedOrLost []string
	everyHost := maps.Clone(e.before.Local)
	maps.Copy(everyHost, e.Local)
	for _, host := range slices.Sorted(maps.Keys(everyHost)) {
		before, had := e.before.Local[host]
		after, has := e.Local[host]
		say := describeEdit(before, after) + " in the configuration of " + host
		switch {
		case !has:
			p.run(say, "-dconf", host)
		case !had:
			p.load(say, "-Aconf", host, after.String())
			p.changes(change{place{Kind: configurationKind, Object: host}, "", "added"})
		case !slices.Equal(before, after):
			p.load(say, "-Mconf", host, after.String())
		default:
			continue
		}
		p.changes(changesOfEntries(configurationKind, host, before, after)...)
		if had != has {
			gainedOrLost = append(gainedOrLost, host)
		}
	}
	if gainedOrLost != nil {
		p.steps = append(p.steps, step{
			say: "rewrite the global configuration unchanged, which makes execd read its own on " + text.Some(gainedOrLost),
			do:  func(ctx context.Context, c cluster.Client) error { return c.RewriteGlobal(ctx) },
		})
	}
	return e.Configurations
}

func changesOfEntries(of kind, object string, before, after cluster.Object) (changes []change) {
	for _, entry := range after {
		if was, _ := before.Lookup(entry.Name); was != entry.Value {
			changes = append(changes, change{place{of, object, entry.Name}, was, entry.Value})
		}
	}
	return changes
}

func describeEdit(before, after cluster.Object) string {
	var parts []string
	for _, e := range after {
		if was, _ := before.Lookup(e.Name); was != e.Value {
			parts = append(parts, fmt.Sprintf("set %s to %s", e.Name, e.Value))
		}
	}
	for _, e := range before {
		if _, stays := after.Lookup(e.Name); !stays {
			parts = append(parts, "remove "+e.Name)
		}
	}
	return strings.Join(parts, " and ")
}
