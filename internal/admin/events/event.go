// Package events keeps the history of a cluster's cards and of what tend has done, and works out
// what the administrator is to be told. It runs no program but the one that carries a message.
package events

import (
	"fmt"
	"slices"
	"time"
)

// Kind is what has happened.
type Kind string

// The kinds. The administrator is told of those up to Repartitioned.
const (
	Broken        Kind = "broken"
	Mended        Kind = "mended"
	Added         Kind = "added"
	Removed       Kind = "removed"
	Repartitioned Kind = "repartitioned"
	XID           Kind = "xid"
	Drained       Kind = "drained"
	Resumed       Kind = "resumed"
	// Action is a change that tend has made.
	Action Kind = "action"
	// Budget is that one has reached 80 or 100 percent. Idle and Ended are about a job that holds idle cards.
	Budget Kind = "budget"
	Idle   Kind = "idle"
	Ended  Kind = "ended"
)

func (k Kind) isTold() bool {
	return slices.Contains([]Kind{Broken, Mended, Added, Removed, Repartitioned}, k)
}

// Event is one entry of the history.
type Event struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Name says what is Broken or Mended: that of one of doctor's checks, or of tend's own.
	Name string `json:"name,omitempty"`
	// Hosts are none for the cluster as a whole, and one for a card.
	Hosts []string `json:"hosts,omitempty"`
	Card  *Card    `json:"card,omitempty"`
	// Job is JOB.TASK, and User its owner.
	Job  string `json:"job,omitempty"`
	User string `json:"user,omitempty"`
	// XID was raised Count times since the last event for it.
	XID     int    `json:"xid,omitempty"`
	Count   int    `json:"count,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Card says which one an event is about.
type Card struct {
	Index int `json:"index"`
	// UUID is empty for a card that has never answered.
	UUID  string `json:"uuid,omitempty"`
	Model string `json:"model,omitempty"`
}

func (c Card) event(now time.Time, kind Kind, host, format string, args ...any) Event {
	return Event{Time: now, Kind: kind, Hosts: []string{host}, Card: &c, Message: fmt.Sprintf(format, args...)}
}

// isAbout reports whether the event is one of the card with this UUID.
func (e *Event) isAbout(uuid string) bool { return e.Card != nil && uuid != "" && e.Card.UUID == uuid }
