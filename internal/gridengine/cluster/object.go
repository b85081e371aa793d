package cluster

import (
	"cmp"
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
	return emptyIfNone(value)
}

func emptyIfNone(value string) string {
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

// parseObjects reads the objects that qconf printed one after another. An entry called
// firstEntry begins a new object.
func parseObjects(output, firstEntry string) []Object {
	var objects []Object
	for _, entry := range ParseEntries(output) {
		if entry.Name == firstEntry || objects == nil {
			objects = append(objects, nil)
		}
		last := len(objects) - 1
		objects[last] = append(objects[last], entry)
	}
	return objects
}

// ParseEntries reads lines of "name value", and skips comments.
func ParseEntries(output string) Object {
	var entries Object
	for line := range strings.Lines(joinWrappedLines(output)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name := line[:strings.IndexAny(line+" ", " \t")]
		entries = append(entries, Entry{name, strings.TrimSpace(line[len(name):])})
	}
	return entries
}

// joinWrappedLines undoes the wrapping of a qconf that does not heed SGE_SINGLE_LINE. It breaks
// a value after a comma or at a blank, ends the line with " \" and indents the next.
func joinWrappedLines(output string) string {
	pieces := strings.Split(output, " \\\n ")
	for i := 1; i < len(pieces); i++ {
		pieces[i] = strings.TrimLeft(pieces[i], " ")
		if !strings.HasSuffix(pieces[i-1], ",") {
			pieces[i] = " " + pieces[i]
		}
	}
	return strings.Join(pieces, "")
}

// Overrides splits a queue's "A,[node01=B]" into its default and the values of hosts and groups.
func Overrides(value string) (standard string, overrides Object) {
	var plain []string
	for _, item := range splitOutsideBrackets(value) {
		if target, override, ok := strings.Cut(item, "="); ok && strings.HasPrefix(item, "[") {
			overrides = append(overrides, Entry{target[1:], emptyIfNone(strings.TrimSuffix(override, "]"))})
		} else {
			plain = append(plain, item)
		}
	}
	return emptyIfNone(strings.Join(plain, ",")), overrides
}

// WithOverrides is the inverse of Overrides.
func WithOverrides(standard string, overrides Object) string {
	value := cmp.Or(standard, "NONE")
	for _, override := range overrides {
		value += "," + "[" + override.Name + "=" + cmp.Or(override.Value, "NONE") + "]"
	}
	return value
}

// Assignments is the inverse of ParseAssignments; "" for no entries.
func (o Object) Assignments() string {
	items := make([]string, len(o))
	for i, e := range o {
		items[i] = e.Name + "=" + e.Value
	}
	return strings.Join(items, ",")
}

// ParseAssignments reads a list such as "slots=16,gpu=2(0,1)".
func ParseAssignments(list string) Object {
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
				items = append(items, strings.TrimSpace(list[start:i]))
				start = i + 1
			}
		}
	}
	return append(items, strings.TrimSpace(list[start:]))
}

// SplitList splits a value whose items are separated by commas or blanks.
func SplitList(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}
