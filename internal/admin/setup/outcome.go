package setup

import (
	"slices"

	"gpusensor/internal/admin/plan"
)

// Outcome is the JSON of setup and uninstall.
type Outcome struct {
	Version int `json:"version"`
	// Changed says that there are Steps: those that were taken or, in a dry run, would be.
	Changed bool     `json:"changed"`
	Steps   []Step   `json:"steps"`
	Notes   []string `json:"notes,omitempty"`

	// taken are the Steps as they were planned, and cautions those that have been shown.
	taken    []plan.Step
	cautions []string
}

// Step has no Changes if they depend on reports that are still to come.
type Step struct {
	Summary  string        `json:"summary"`
	Cautions []string      `json:"cautions,omitempty"`
	Changes  []ShownChange `json:"changes"`
}

// ShownChange is a Change whose address is one word.
type ShownChange struct {
	Address string `json:"address"`
	Before  string `json:"before"`
	After   string `json:"after"`
}

// NewOutcome returns that of a run which has changed nothing yet.
func NewOutcome() *Outcome { return &Outcome{Version: 1, Steps: []Step{}} }

func (o *Outcome) add(steps ...plan.Step) {
	for _, step := range steps {
		shown := Step{step.Summary, step.Cautions, []ShownChange{}}
		for _, c := range step.Changes {
			shown.Changes = append(shown.Changes, ShownChange{c.String(), c.Before, c.After})
		}
		o.Changed, o.Steps, o.taken = true, append(o.Steps, shown), append(o.taken, step)
	}
}

func (o *Outcome) note(note string) {
	if !slices.Contains(o.Notes, note) {
		o.Notes = append(o.Notes, note)
	}
}

// nothingChanged allows for the earlier scopes of a cover, each of which asks for itself.
func (o *Outcome) nothingChanged() string {
	if o.Changed {
		return "nothing more was changed"
	}
	return "nothing was changed"
}

// Taken returns the Steps as they were planned.
func (o *Outcome) Taken() []plan.Step { return o.taken }
