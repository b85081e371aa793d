// Package plan works out what setup and uninstall change. Want and WantRemoved give the Settings
// that a cluster is to have, and Diff the steps that lead there. All three depend only on the State
// that was read, so an interrupted run is completed by running it again.
package plan

import (
	"fmt"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// Setting is the value that an address is to have. "" means absent.
type Setting struct {
	Address
	Value string
	// cautions and notes are shown if the address has another value now.
	cautions, notes []string
}

// Settings leave alone the addresses that they do not name. Of two for one address, the later holds.
type Settings []Setting

func (all *Settings) set(where Address, value string) {
	*all = append(*all, Setting{Address: where, Value: value})
}

// setEach sets entries of an object.
func (all *Settings) setEach(kind Kind, object string, entries cluster.Object) {
	for _, entry := range entries {
		all.set(Address{kind, object, entry.Name}, entry.Value)
	}
}

// valueOr returns what an address is to have, given what it has.
func (all Settings) valueOr(where Address, present string) string {
	for _, setting := range slices.Backward(all) {
		if setting.Address == where {
			return setting.Value
		}
	}
	return present
}

// caution adds a warning for the first step that changes one of the settings.
func (all Settings) caution(format string, args ...any) {
	caution := fmt.Sprintf(format, args...)
	for i := range all {
		all[i].cautions = append(all[i].cautions, caution)
	}
}

// note adds one for a plan that changes one of the settings.
func (all Settings) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	for i := range all {
		all[i].notes = append(all[i].notes, note)
	}
}

// Wanted is how a cluster is to be.
type Wanted struct {
	Settings Settings
	// Site is what the site file is to say.
	Site site.Site
	// Survey says what was found, and Notes what is left as it is.
	Survey, Notes []string
	// Unfinished, unless nil, is the failure to end with once the Settings are made.
	Unfinished error
	// announced are steps without changes, which say what is to come.
	announced []Step
	// removes says that the Settings take gpusensor out. With keepsRecord, the record forgets only the
	// copies and the defaults, which are then the site's, and keeps the rest for a later removal of all.
	removes, keepsRecord bool
	// view is nil unless Want has made this.
	view *view
}

// notes collects them, each once.
type notes struct {
	lines []string
	// hosts has those of each line that is a format with a %s for them.
	hosts map[string][]string
}

func (n *notes) add(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(n.lines, line) {
		n.lines = append(n.lines, line)
	}
}

// addHost adds a host to the note that has this format.
func (n *notes) addHost(format, host string) {
	if n.hosts == nil {
		n.hosts = map[string][]string{}
	}
	if n.hosts[format] == nil {
		n.lines = append(n.lines, format)
	}
	n.hosts[format] = append(n.hosts[format], host)
}

func (n *notes) all() (lines []string) {
	for _, line := range n.lines {
		if hosts := n.hosts[line]; hosts != nil {
			line = fmt.Sprintf(line, text.Some(text.Distinct(hosts)))
		}
		lines = append(lines, line)
	}
	return lines
}
