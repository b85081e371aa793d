package plan

import (
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/text"
)

// Hooks says what the hooks of a Scope do.
type Hooks string

// The values of Hooks.
const (
	Enforce Hooks = ""
	Observe Hooks = "observe"
	NoHooks Hooks = "none"
)

// UnmarshalText reads enforce, observe or none.
func (h *Hooks) UnmarshalText(word []byte) error {
	switch *h = Hooks(strings.ToLower(string(word))); *h {
	case "enforce":
		*h = Enforce
	case Observe, NoHooks:
	default:
		return fmt.Errorf("expected enforce, observe or none, not %.40q", word)
	}
	return nil
}

func (h Hooks) strength() int { return slices.Index([]Hooks{NoHooks, Observe, Enforce}, h) }

// Scope is a part of the cluster, with what setup does there. The zero Scope is that of plain setup.
type Scope struct {
	// Hosts, which may be @groups, and Queues are nil for all.
	Hosts  []string `yaml:"hosts,omitempty,flow"  json:"hosts,omitempty"`
	Queues []string `yaml:"queues,omitempty,flow" json:"queues,omitempty"`
	Hooks  Hooks    `yaml:"hooks,omitempty"       json:"hooks,omitempty"`
	// Parallel covers the parallel tasks on the GPU hosts outside the Queues too.
	Parallel bool `yaml:"parallel,omitempty" json:"parallel,omitempty"`
}

// includes reports whether a run for the other scope would add nothing.
func (s Scope) includes(other Scope) bool {
	hasHooks := s.Hooks.strength() >= other.Hooks.strength() && hasAll(s.Queues, other.Queues)
	hasTasks := s.Parallel || s.Queues == nil || !other.Parallel
	return hasAll(s.Hosts, other.Hosts) && (other.Hooks == NoHooks || hasHooks && hasTasks)
}

// Cover is what runs of setup have covered together. No run takes back what another has.
type Cover []Scope

func (c Cover) orAll() Cover {
	if c == nil {
		return Cover{{}}
	}
	return c
}

// with returns the cover with one more scope, in as few scopes as it can.
func (c Cover) with(added Scope) Cover {
	same := func(a, b []string) bool { return hasAll(a, b) && hasAll(b, a) }
	for i, s := range c {
		switch isAlike := s.Hooks == added.Hooks && s.Parallel == added.Parallel; {
		case s.includes(added):
			return c
		case added.includes(s):
		case isAlike && (same(s.Hosts, added.Hosts) || same(s.Queues, added.Queues)):
			added.Hosts, added.Queues = union(s.Hosts, added.Hosts), union(s.Queues, added.Queues)
		default:
			continue
		}
		return slices.Delete(slices.Clone(c), i, i+1).with(added)
	}
	return append(slices.Clip(c), added)
}

// Hosts returns those of all scopes; nil for all hosts.
func (c Cover) Hosts() []string {
	hosts := []string{}
	for _, scope := range c.orAll() {
		hosts = union(hosts, scope.Hosts)
	}
	return hosts
}

// Enforces reports whether the hooks hand out cards anywhere.
func (c Cover) Enforces() bool {
	return slices.ContainsFunc(c.orAll(), func(s Scope) bool { return s.Hooks == Enforce })
}

// Command returns the setup command with these flags, and with those that keep it within the cover.
func (c Cover) Command(flags string) string {
	scope := Scope{Hosts: c.Hosts(), Hooks: NoHooks} // which leaves the hooks of each scope as they are
	if len(c.orAll()) == 1 {
		scope = c.orAll()[0]
	}
	command := strings.TrimSpace("gpusensor setup " + flags)
	for _, flag := range []struct {
		applies bool
		words   string
	}{
		{scope.Hosts != nil && !strings.Contains(flags, "--hosts"),
			" --hosts " + text.Quote(strings.Join(scope.Hosts, ","))},
		{scope.Queues != nil, " --queue " + text.Quote(strings.Join(scope.Queues, ","))},
		{scope.Parallel, " --parallel"},
		{scope.Hooks == Observe, " --observe"},
		{scope.Hooks == NoHooks, " --sensor-only"},
	} {
		if flag.applies {
			command += flag.words
		}
	}
	return command
}

// Replay returns the command that sets all of the cover up again.
func (c Cover) Replay() string {
	if len(c) > 1 {
		return "gpusensor setup --export | gpusensor setup --from /dev/stdin"
	}
	return c.Command("")
}
