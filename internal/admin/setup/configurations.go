package setup

import (
	"cmp"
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

// global is the name of the configuration that is no host's own.
const global = "global"

var notice = Address{Kind: noticeKind, Object: global}

// write adds the steps that make the edit, and returns the configurations as they will be.
// Hosts that need the same share a step.
func (p *plan) write(e *edit) cluster.Configurations {
	if changes := diff(configurationKind, global, e.before.Global, e.Global); changes != nil {
		p.change(describeEdit(changes)+" in the global configuration", changes...)
	}
	var gainedOrLost []string
	hostsOf, changesOf := map[string][]string{}, map[string][]Change{}
	everyHost := maps.Clone(e.before.Local)
	maps.Copy(everyHost, e.Local)
	for _, host := range slices.Sorted(maps.Keys(everyHost)) {
		before, had := e.before.Local[host]
		after, has := e.Local[host]
		changes := diff(configurationKind, host, before, after)
		say := describeEdit(changes)
		switch whole := (Address{Kind: configurationKind, Object: host}); {
		case had && !has:
			changes, gainedOrLost = append(changes, Change{whole, exists, ""}), append(gainedOrLost, host)
		case has && !had:
			changes, gainedOrLost = append(changes, Change{whole, "", exists}), append(gainedOrLost, host)
		case changes == nil:
			continue
		}
		hostsOf[say], changesOf[say] = append(hostsOf[say], host), append(changesOf[say], changes...)
	}
	for _, say := range slices.Sorted(maps.Keys(hostsOf)) {
		p.change(say+" in the configuration of "+text.Some(hostsOf[say]), changesOf[say]...)
	}
	if gainedOrLost != nil {
		p.alsoRecord(Change{notice, "", due})
		p.giveNotice("its own on " + text.Some(gainedOrLost))
	}
	return e.Configurations
}

const due = "due"

// giveNotice adds the step that makes execd read a configuration. The record tells a later run
// if this one has stopped short of it.
func (p *plan) giveNotice(what string) {
	p.change("rewrite the global configuration unchanged, which makes execd read "+what, Change{notice, due, ""})
}

func describeEdit(changes []Change) string {
	parts := make([]string, len(changes))
	for i, c := range changes {
		if parts[i] = "set " + c.Entry + " to " + c.After; c.After == "" {
			parts[i] = "remove " + c.Entry
		}
	}
	return strings.Join(parts, " and ")
}
