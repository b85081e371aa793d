package plan

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/sys/file"
)

// Record is what setup has changed, so that uninstall can change just that back. It is
// written before the changes are made, and so may list some that never were.
type Record struct {
	// Partial says that the cluster had been set up before a record was kept.
	Partial bool     `json:"partial,omitempty"`
	Changes []Change `json:"changes"`
	// Superseded has what setup had left at a place before its last change there. That is still
	// the value if the change failed.
	Superseded []Change `json:"superseded,omitempty"`
	// Pending are the places with a default of the site's whose step has not ended.
	Pending []Address `json:"pending,omitempty"`

	// Wrapped has when each host got the task wrapper. A job that began before is not confined.
	Wrapped map[string]time.Time `json:"wrapped,omitempty"`
	// Noticed is when execd was last made to notice the hosts' own configurations.
	Noticed time.Time `json:"noticed,omitzero"`
	// Found is false where there is no record yet.
	Found bool `json:"-"`
	index map[Address]int
}

// RecordPath returns where the Record is stored.
func RecordPath(commonDir string) string { return filepath.Join(commonDir, "gpusensor.record") }

// loadRecord takes whether the cluster shows signs of an earlier setup.
func loadRecord(commonDir string, wasSetUp bool) (Record, error) {
	r, found, err := file.ReadState[Record](RecordPath(commonDir))
	r.Found, r.Partial, r.index = found, r.Partial || !found && wasSetUp, map[Address]int{}
	if r.Wrapped == nil {
		r.Wrapped = map[string]time.Time{}
	}
	for i, c := range r.Changes {
		r.index[c.Address] = i
	}
	return r, err
}

func (r *Record) clone() *Record {
	c := *r
	c.Changes, c.Superseded = slices.Clone(r.Changes), slices.Clone(r.Superseded)
	c.Pending, c.Wrapped, c.index = slices.Clone(r.Pending), maps.Clone(r.Wrapped), maps.Clone(r.index)
	return &c
}

// at returns the change that is recorded for a place.
func (r *Record) at(where Address) (Change, bool) {
	i, found := r.index[where]
	if !found {
		return Change{}, false
	}
	return r.Changes[i], r.Changes[i].Before != r.Changes[i].After
}

// original returns what was at a place before setup, if what is there now is as setup left it.
func (r *Record) original(where Address, now string) (string, bool) {
	c, found := r.at(where)
	return c.Before, found && r.hasLeft(where, now)
}

// originalOr is original with a value for where that is not known.
func (r *Record) originalOr(where Address, now, otherwise string) string {
	if original, isKnown := r.original(where, now); isKnown {
		return original
	}
	return otherwise
}

// hasLeft reports whether a value is one that setup has set, however qconf prints a host's capacity.
func (r *Record) hasLeft(where Address, value string) bool {
	isIt := func(c Change) bool {
		return c.Address == where && (value == c.After || where.Kind == HostKind && sameValue(value, c.After))
	}
	last, found := r.at(where)
	return found && isIt(last) || slices.ContainsFunc(r.Superseded, isIt)
}

// isSitesDefault reports whether setup changes the address only once, and leaves it if the site puts it back.
func (a Address) isSitesDefault() bool { return a.Kind == SchedulerKind || a == reportingParams }

// wasSetOnce reports whether setup has changed such an address, and has not been uninstalled since.
func (f *Files) wasSetOnce(where Address) bool {
	_, isRecorded := f.Record.at(where)
	return isRecorded && f.asked != nil && !slices.Contains(f.Record.Pending, where)
}

// ReviseRecord takes in what has happened since the record was saved, and reports whether there is any. A change
// that a killed run has made is no longer pending. What went with a host that has been removed is dropped, so
// that one which gets its name is new.
func (s *State) ReviseRecord() (hasAny bool) {
	r := &s.Record
	if pending := len(r.Pending); pending > 0 {
		valueAt := s.values()
		r.Pending = slices.DeleteFunc(slices.Clone(r.Pending), func(where Address) bool {
			c, _ := r.at(where)
			return valueAt(where) == c.After
		})
		hasAny = len(r.Pending) < pending
	}
	hosts := setOf(append(cluster.HostNames(s.Hosts), Global))
	for _, c := range r.Changes {
		isOfHost := c.Kind == HostKind || c.Kind == LayoutKind ||
			c.Kind == ConfigurationKind && s.Local[c.Object] == nil
		if isOfHost && !hosts[c.Object] && c.Before != c.After {
			r.forget(c.Address)
			hasAny = true
		}
	}
	return hasAny
}

// added reports whether setup has put something where there was nothing.
func (r *Record) added(where Address) bool {
	c, found := r.at(where)
	return found && c.Before == ""
}

// Expect takes in the steps that are about to be taken, and reports whether they have anything to record.
func (r *Record) Expect(steps []Step) (hasAny bool) {
	for _, step := range steps {
		for _, c := range step.Recorded {
			if hasAny = true; r.undoes(c) {
				continue
			}
			if r.add(c); c.isSitesDefault() && !slices.Contains(r.Pending, c.Address) {
				r.Pending = append(r.Pending, c.Address)
			}
		}
	}
	return hasAny
}

// Confirm takes in a step that has ended, and drops what that has changed back.
// It reports whether the record has changed.
func (r *Record) Confirm(step Step) (hasAny bool) {
	for _, c := range step.Recorded {
		if i := slices.Index(r.Pending, c.Address); i >= 0 {
			r.Pending, hasAny = slices.Delete(r.Pending, i, i+1), true
		}
		if r.undoes(c) {
			r.forget(c.Address)
			if hasAny = true; c.Address == notice {
				r.Noticed = time.Now()
			}
		}
	}
	return hasAny
}

// add takes in a change that is about to be made. Where someone has edited a value since setup
// and gpusensor is still in it, the original is no longer known, and the place is forgotten.
func (r *Record) add(c Change) {
	if c.Entry == cluster.ShepherdCmd && cluster.Command(c.After).Ours() {
		r.Wrapped[c.Object] = time.Now()
	}
	i, found := r.index[c.Address]
	follows := found && (r.Changes[i].After == c.Before || r.hasLeft(c.Address, c.Before))
	r.forgetSuperseded(c.Address)
	if follows {
		r.Superseded = append(r.Superseded, Change{Address: c.Address, After: c.Before})
	}
	if follows || found && r.Changes[i].Before == "" && (c.Kind == HostKind || c.Kind == ComplexKind) {
		r.Changes[i].After = c.After
		return
	}
	if strings.Contains(c.Before, cluster.ProgramName) {
		c.Before, c.After = "", ""
	}
	if found {
		r.Changes[i] = c
	} else {
		r.index[c.Address] = len(r.Changes)
		r.Changes = append(r.Changes, c)
	}
}

// undoes reports whether a change puts back what was there before setup. Such a change is not
// added beforehand: if it then failed, what setup had left would pass for the site's own.
func (r *Record) undoes(c Change) bool {
	original, found := r.at(c.Address)
	return found && r.hasLeft(c.Address, c.Before) && sameValue(c.After, original.Before)
}

// forget drops the change at a place.
func (r *Record) forget(where Address) {
	if i, found := r.index[where]; found {
		r.Changes[i] = Change{Address: where}
	}
	r.forgetSuperseded(where)
}

func (r *Record) forgetSuperseded(where Address) {
	r.Superseded = slices.DeleteFunc(r.Superseded, func(old Change) bool { return old.Address == where })
}

// Save leaves out what is as it was before.
func (r *Record) Save(commonDir string) error {
	changes := slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool { return c.Before == c.After })
	saved := *r
	saved.Changes = changes
	return file.AsOwnerOf(commonDir, func() error { return file.WriteState(RecordPath(commonDir), saved) })
}
