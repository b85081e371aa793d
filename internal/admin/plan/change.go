package plan

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
)

// Kind is a kind of thing that setup changes.
type Kind string

// The kinds that are in the cluster's configuration, with values as qconf prints them.
const (
	// ComplexKind has no entries: its value is the whole definition.
	ComplexKind Kind = "complex"
	// HostKind has an entry for each item of complex_values, and InstanceKind is the same for a queue on one host.
	HostKind          Kind = "host"
	InstanceKind      Kind = "queue instance"
	ConfigurationKind Kind = "configuration"
	// SchedulerKind is the scheduler's configuration, whose object is Global.
	SchedulerKind   Kind = "scheduler"
	QueueKind       Kind = "queue"
	EnvironmentKind Kind = "pe"
	QuotaKind       Kind = "quota"
	// JobKind has a job's number as its object.
	JobKind Kind = "job"
	// NoticeKind is "due" for the global configuration until that is written again, which makes
	// execd notice that its host has gained or lost one of its own.
	NoticeKind Kind = "notice"
)

// The kinds whose object is a path.
const (
	// SiteKind, RecordKind and IntentKind have the file's state as their value, in JSON.
	SiteKind   Kind = "site"
	RecordKind Kind = "record"
	IntentKind Kind = "intent"
	FolderKind Kind = "folder"
	// TendedKind is the directory of tend's files.
	TendedKind Kind = "tended"
	// LinkKind has the link's target as its value.
	LinkKind Kind = "link"
	// ScriptKind has the script's text as its value.
	ScriptKind Kind = "script"
	// TimerKind is a timer of systemd, and has the text of its service as its value.
	TimerKind Kind = "timer"
)

// LayoutKind is only in the record, where it marks a host whose capacities were set for a layout.
const LayoutKind Kind = "layout"

// Global is the name of the configuration that is no host's own.
const Global = "global"

// CopyOf starts the value of a queue that setup adds. The name of its parent follows.
const CopyOf = "a copy of "

// The values of what is only there or not.
const (
	exists    = "added"
	noticeDue = "due"
	layoutSet = "set"
)

var notice = Address{Kind: NoticeKind, Object: Global}

// Address is where a value is.
type Address struct {
	Kind   Kind   `json:"kind"`
	Object string `json:"object"`
	// Entry is empty for the object as a whole.
	Entry string `json:"entry,omitempty"`
}

// String returns an address such as queue/gpu.q/prolog.
func (a Address) String() string {
	return strings.TrimSuffix(string(a.Kind)+"/"+strings.TrimPrefix(a.Object, "/")+"/"+a.Entry, "/")
}

// IsHook reports whether the address bears on which hooks run.
func (a Address) IsHook() bool { return a.IsWrapper() || slices.Contains(queueHooks, a.Entry) }

// IsWrapper reports whether the address bears on which task wrapper an execd runs.
func (a Address) IsWrapper() bool { return a.Entry == cluster.ShepherdCmd || a == notice }

// Change is one value before and after. "" means absent.
type Change struct {
	Address
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// Patch returns the object with the changes to its entries. It leaves alone those that they do not name.
func Patch(object cluster.Object, changes []Change) cluster.Object {
	for _, c := range changes {
		switch {
		case c.Entry == "":
		case c.After == "":
			object = object.Without(c.Entry)
		default:
			object = object.With(c.Entry, c.After)
		}
	}
	return object
}

// ByObject splits changes into those of each object, and keeps their order.
func ByObject(changes []Change) (groups [][]Change) {
	index := map[string]int{}
	for _, c := range changes {
		if _, seen := index[c.Object]; !seen {
			index[c.Object], groups = len(groups), append(groups, nil)
		}
		groups[index[c.Object]] = append(groups[index[c.Object]], c)
	}
	return groups
}

// OfWhole returns the change that adds or removes the object itself.
func OfWhole(changes []Change) (Change, bool) {
	for _, c := range changes {
		if c.Entry == "" {
			return c, true
		}
	}
	return Change{}, false
}

// ItemsOf lists the changes to one host's complex_values as qconf takes them.
func ItemsOf(changes []Change) string {
	items := make([]string, len(changes))
	for i, c := range changes {
		items[i] = strings.TrimSuffix(c.Entry+"="+c.After, "=")
	}
	return strings.Join(items, ",")
}

// split returns the changes that pass, and the rest.
func split(changes []Change, passes func(Change) bool) (some, rest []Change) {
	for _, c := range changes {
		if passes(c) {
			some = append(some, c)
		} else {
			rest = append(rest, c)
		}
	}
	return some, rest
}

func isRemoval(c Change) bool { return c.After == "" }
