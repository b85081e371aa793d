// Package setup puts gpusensor into a cluster and takes it out again.
//
// Every change goes one way: read, plan, show, record, apply, read back. A plan depends only
// on what was read, so an interrupted run is completed by running it again.
package setup

import (
	"fmt"
	"maps"
	"slices"

	"gpusensor/internal/text"
)

// stage is when a step can be taken.
type stage int

const (
	atOnce stage = iota
	// afterReports needs what the hosts' sensors say.
	afterReports
	// afterSiteFile needs the hosts to have the site file.
	afterSiteFile
)

// step is some changes of one kind that are made together.
type step struct {
	say string
	// changes are nil for a step that only says what is to come.
	changes []Change
	// recorded is what the record gets for them.
	recorded []Change
	// cautions are shown with the plan.
	cautions []string
	stage    stage
}

func (s step) equal(other step) bool {
	return s.say == other.say && slices.Equal(s.changes, other.changes)
}

type plan struct {
	// survey is shown above the steps.
	survey []string
	steps  []step
	// notes tell of what is left as it is.
	notes []string
	// hostNotes are notes with a %s for their hosts.
	hostNotes map[string][]string
	// record, unless nil, gets each step's changes.
	record *record
	// unfinished, unless nil, is the failure to end with once the steps are taken.
	unfinished error
}

func (p *plan) last() *step { return &p.steps[len(p.steps)-1] }

// caution adds a warning to the last step.
func (p *plan) caution(format string, args ...any) {
	p.last().cautions = append(p.last().cautions, fmt.Sprintf(format, args...))
}

// change adds a step whose changes are recorded, so that uninstall can take them back.
func (p *plan) change(say string, changes ...Change) {
	p.steps = append(p.steps, step{say: say, changes: changes, recorded: slices.Clip(changes)})
}

// changeUnrecorded adds a step that uninstall can take back without a record.
func (p *plan) changeUnrecorded(say string, changes ...Change) {
	p.steps = append(p.steps, step{say: say, changes: changes})
}

// alsoRecord adds to what the record gets for the last step.
func (p *plan) alsoRecord(changes ...Change) {
	p.last().recorded = append(p.last().recorded, changes...)
}

func (p *plan) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// noteOfHosts adds a host to the note that has this format.
func (p *plan) noteOfHosts(format, host string) {
	if p.hostNotes == nil {
		p.hostNotes = map[string][]string{}
	}
	p.hostNotes[format] = append(p.hostNotes[format], host)
}

// add adds the steps of other, for a stage.
func (p *plan) add(when stage, other plan) {
	for _, s := range other.steps {
		s.stage = when
		p.steps = append(p.steps, s)
	}
	for _, note := range other.notes {
		p.note("%s", note)
	}
	for _, format := range slices.Sorted(maps.Keys(other.hostNotes)) {
		p.note(format, text.Some(other.hostNotes[format]))
	}
	if p.unfinished == nil {
		p.unfinished = other.unfinished
	}
}

// take removes the steps up to a stage from the plan, and returns them.
func (p *plan) take(upTo stage) (taken []step) {
	var rest []step
	for _, s := range p.steps {
		if s.stage <= upTo {
			taken = append(taken, s)
		} else {
			rest = append(rest, s)
		}
	}
	p.steps = rest
	return taken
}
