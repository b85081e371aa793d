package events

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/list"
)

// Journal is all that one run of tend leaves to the next. It is one file, so that a run that is killed
// has noted either all that it saw or nothing.
type Journal struct {
	// Events has the oldest first.
	Events []Event `json:"events"`
	// Since is from when on it has every event of the cards.
	Since time.Time `json:"since,omitzero"`
	// Cards are by host, as they were last reported. It is nil until the cluster has been read once.
	Cards map[string][]knownCard `json:"cards"`
	// Troubles are what is wrong now, by a key of each one's own.
	Troubles map[string]trouble `json:"troubles,omitempty"`
	// Busy has since when tend has had changes to make on a host.
	Busy map[string]time.Time `json:"busy,omitempty"`
	// Unsent are the events that are still to be told, and SendError is why the last try failed.
	Unsent    []Event `json:"unsent,omitempty"`
	SendError string  `json:"send_error,omitempty"`
	// Cell is kept to tell that qmaster does not answer.
	Cell Cell `json:"cell"`
	// Command is the last events.command that could be read, to tell that the configuration is broken.
	Command string `json:"command,omitempty"`
	// Fresh are the events that have been added since it was loaded.
	Fresh []Event `json:"-"`
}

// Cell is what the journal needs of the global configuration.
type Cell struct {
	Mailer         string   `json:"mailer"`
	Administrators []string `json:"administrators,omitempty"`
	// Interval is the load_report_time.
	Interval time.Duration `json:"interval"`
}

// mostEvents bounds the history, for each class of events apart: a flood of others pushes out no fault of a card.
const mostEvents = 5000

// Path returns that of the journal.
func Path(commonDir string) string { return filepath.Join(commonDir, "gpusensor.events") }

// Load returns an empty journal where there is none.
func Load(commonDir string) (Journal, error) {
	journal, _, err := file.ReadState[Journal](Path(commonDir))
	return journal, err
}

// Save replaces the file, unless it would stay as it is.
func (j *Journal) Save(commonDir string) error {
	if stored, err := Load(commonDir); err == nil {
		before, _ := json.Marshal(stored)
		if after, _ := json.Marshal(j); bytes.Equal(before, after) {
			return nil
		}
	}
	return file.AsOwnerOf(commonDir, func() error { return file.WriteState(Path(commonDir), j) })
}

// Add puts events in the history, and those that are to be told among the Unsent.
func (j *Journal) Add(events ...Event) {
	var dropped []Event
	j.Events, dropped = newest(append(j.Events, events...))
	for _, e := range dropped {
		if e.Card != nil && e.Time.After(j.Since) {
			j.Since = e.Time
		}
	}
	j.Fresh = append(j.Fresh, events...)
	j.Unsent, _ = newest(append(j.Unsent, list.Where(events, func(e Event) bool { return e.Kind.isTold() })...))
}

// newest drops the oldest of each class that has too many. A card's coming is not of the class of its
// faults, since a large cluster adds thousands at once, and users' jobs push out neither.
func newest(events []Event) (kept, dropped []Event) {
	type class struct{ isFault, isOfUsers bool }
	classOf := func(e Event) class { return class{e.Card != nil && e.Kind != Added, e.Job != "" || e.Kind == Budget} }
	left := map[class]int{}
	for _, e := range events {
		left[classOf(e)]++
	}
	kept = slices.DeleteFunc(events, func(e Event) bool {
		if left[classOf(e)]--; left[classOf(e)] < mostEvents {
			return false
		}
		dropped = append(dropped, e)
		return true
	})
	return kept, dropped
}
