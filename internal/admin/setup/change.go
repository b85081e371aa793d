package setup

import (
	"strings"

	"gpusensor/internal/gridengine/cluster"
)

// kind is a kind of thing that setup changes.
type kind string

// The kinds that are in the cluster's configuration, with values as qconf prints them.
const (
	// complexKind has no entries: its value is the whole definition.
	complexKind kind = "complex"
	// hostKind has an entry for each item of complex_values.
	hostKind          kind = "host"
	configurationKind kind = "configuration"
	queueKind         kind = "queue"
	environmentKind   kind = "pe"
	quotaKind         kind = "quota"
	// noticeKind is "due" for the global configuration until that is written again, which makes
	// execd notice that its host has gained or lost one of its own.
	noticeKind kind = "notice"
)

// The kinds whose object is a path.
const (
	// siteKind and recordKind have the file's state as their value, in JSON.
	siteKind   kind = "site"
	recordKind kind = "record"
	intentKind kind = "intent"
	folderKind kind = "folder"
	// linkKind has the link's target as its value.
	linkKind kind = "link"
)

// The kinds that only the record has.
const (
	// instanceKind is to a queue on one host what hostKind is to a host.
	instanceKind kind = "queue instance"
	// layoutKind marks a host whose capacities were set for a layout.
	layoutKind kind = "layout"
)

// The values of a whole object that has entries, or none.
const (
	exists = "added"
	// copyOf is followed by the name of the queue that a new one is made from.
	copyOf = "a copy of "
)

// Address is where a value is.
type Address struct {
	Kind   kind   `json:"kind"`
	Object string `json:"object"`
	// Entry is empty for the object as a whole.
	Entry string `json:"entry,omitempty"`
}

// String returns an address such as queue/gpu.q/prolog.
func (a Address) String() string {
	return strings.TrimSuffix(string(a.Kind)+"/"+strings.TrimPrefix(a.Object, "/")+"/"+a.Entry, "/")
}

// Change is one value before and after. "" means absent.
type Change struct {
	Address
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// diff returns the changes that turn an object's entries from before into after.
func diff(of kind, object string, before, after cluster.Object) (changes []Change) {
	for _, entry := range after {
		if was, _ := before.Lookup(entry.Name); was != entry.Value {
			changes = append(changes, Change{Address{of, object, entry.Name}, was, entry.Value})
		}
	}
	for _, entry := range before {
		if _, stays := after.Lookup(entry.Name); !stays {
			changes = append(changes, Change{Address{of, object, entry.Name}, entry.Value, ""})
		}
	}
	return changes
}

// patch is the inverse of diff. It leaves alone the entries that the changes do not name.
func patch(object cluster.Object, changes []Change) cluster.Object {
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

// byObject splits changes into those of each object, and keeps their order.
func byObject(changes []Change) (groups [][]Change) {
	index := map[string]int{}
	for _, c := range changes {
		if _, seen := index[c.Object]; !seen {
			index[c.Object], groups = len(groups), append(groups, nil)
		}
		groups[index[c.Object]] = append(groups[index[c.Object]], c)
	}
	return groups
}

// ofWhole returns the change that adds or removes the object itself.
func ofWhole(changes []Change) (Change, bool) {
	for _, c := range changes {
		if c.Entry == "" {
			return c, true
		}
	}
	return Change{}, false
}
