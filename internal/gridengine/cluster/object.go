package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Entry is a name with its value.
type Entry struct{ Name, Value string }

// Object is an ordered set of entries: a configuration, a queue, or a list of name=value.
type Object []Entry

// Lookup returns the value of the entry called name.
func (o Object) Lookup(name string) (string, bool) {
	for _, e := range o {
		if e.Name == name {
			return e.Value, true
		}
	}
	return "", false
}

// Get is Lookup with "" for an entry that is missing or NONE.
func (o Object) Get(name string) string {
	value, _ := o.Lookup(name)
	return unlessNone(value)
}

func unlessNone(value string) string {
	if strings.EqualFold(value, "none") {
		return ""
	}
	return value
}

// With returns a copy in which name has value.
func (o Object) With(name, value string) Object {
	changed := slices.Clone(o)
	for i := range changed {
		if changed[i].Name == name {
			changed[i].Value = value
			return changed
		}
	}
	return append(changed, Entry{name, value})
}

// Without returns a copy that lacks name.
func (o Object) Without(name string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(e Entry) bool { return e.Name == name })
}

// String returns the object as qconf reads it from a file.
func (o Object) String() string {
	var out strings.Builder
	for _, e := range o {
		fmt.Fprintf(&out, "%s %s\n", e.Name, e.Value)
	}
	return out.String()
}

// parseObjects reads the objects that qconf printed one after another. Each begins with
// the entry first.
func parseObjects(output, first string) []Object {
	var objects []Object
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name := line[:strings.IndexAny(line+" ", " \t")]
		if name == first || objects == nil {
			objects = append(objects, nil)
		}
		last := &objects[len(objects)-1]
		*last = append(*last, Entry{name, strings.TrimSpace(line[len(name):])})
	}
	return objects
}

// parseAssignments reads a list such as "slots=16,gpu=2(0,1)".
func parseAssignments(list string) Object {
	var entries Object
	for _, item := range splitOutsideBrackets(list) {
		if name, value, ok := strings.Cut(item, "="); ok {
			entries = append(entries, Entry{name, value})
		}
	}
	return entries
}

func splitOutsideBrackets(list string) []string {
	var items []string
	depth, start := 0, 0
	for i := range len(list) {
		switch list[i] {
		case '(', '[':
			depth++
		case ')', ']':
			depth = max(depth-1, 0)
		case ',':
			if depth == 0 {
				items, start = append(items, strings.TrimSpace(list[start:i])), i+1
			}
		}
	}
	return append(items, strings.TrimSpace(list[start:]))
}

// SplitList splits a value whose items are separated by commas or blanks.
func SplitList(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}
