package plan

import (
	"hash/crc32"
	"slices"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// TendMemory is what tend needs beside the Record to tell an administrator's edits from its own.
type TendMemory struct {
	// Begun are the addresses of changes that may be in the record without having been made.
	Begun []string `json:"begun,omitempty"`
	// Sums are checksums of setup's values that the record does not have, by address, as they were last found right.
	Sums map[string]uint32 `json:"sums,omitempty"`
	// ForCalendar are the scheduler's entries that tend has taken back for a calendar,
	// and sets again once that is gone.
	ForCalendar []string `json:"for_calendar,omitempty"`
}

func checksum(value string) uint32 { return crc32.ChecksumIEEE([]byte(value)) }

// wasEdited reports whether somebody else has changed the value since setup or tend did.
func (m TendMemory) wasEdited(s *State, c Change) bool {
	if slices.Contains(m.Begun, c.String()) || c.Entry == peList { // listSettings keeps such edits itself
		return false
	} else if sum, isKnown := m.Sums[c.String()]; isKnown {
		return sum != checksum(c.Before)
	}
	if last, isRecorded := s.Record.at(c.Address); isRecorded { // an earlier value of setup's has been put back
		return !sameValue(last.After, c.Before)
	}
	// A host that is set up has since been given a value of its own, which hides the global one.
	return c.Kind == ConfigurationKind && c.Entry == loadSensor && c.Before != "" && s.HasWrapper(c.Object)
}

// next takes the changes that are due, now or later.
func (m TendMemory) next(s *State, due []Change, t Tended) TendMemory {
	next, valueAt := TendMemory{Sums: map[string]uint32{}}, s.values()
	for _, c := range due {
		if slices.Contains(t.Changes, c) || slices.Contains(m.Begun, c.String()) {
			next.Begun = append(next.Begun, c.String())
		}
		if c.Kind == SchedulerKind && !c.isWeight() {
			next.ForCalendar = append(next.ForCalendar, c.Entry)
		}
	}
	if s.QueuesWithCalendars() != nil {
		next.ForCalendar = text.Distinct(next.ForCalendar, m.ForCalendar)
	}
	unrecorded := []Address{{Kind: QuotaKind, Object: site.HostQuotaSet}, {Kind: QuotaKind, Object: site.QueueQuotaSet}}
	for _, queue := range s.Queues {
		if name := queue.Get("qname"); s.isCopy(name) {
			for _, entry := range append([]string{"hostlist", complexValues}, queueHooks...) {
				unrecorded = append(unrecorded, Address{QueueKind, name, entry})
			}
		}
	}
	for _, where := range unrecorded {
		next.Sums[where.String()] = checksum(valueAt(where))
	}
	for _, c := range t.Edited {
		if sum, isKnown := m.Sums[c.String()]; isKnown {
			next.Sums[c.String()] = sum
		}
	}
	return next
}
