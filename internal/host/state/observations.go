package state

import (
	"os"
	"time"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
)

// observedDir, in the run directory, is made by the first hook in observe mode.
const observedDir = "observed"

// Observation is what is known of a job that a hook in observe mode has let pass. The hook
// writes it, and from then on only the load sensor does.
type Observation struct {
	spool.JobID
	Owner   string       `json:"owner"`
	Needs   []site.Need  `json:"needs,omitempty"`
	Request site.Request `json:"request"`
	Place   site.Place   `json:"place,omitzero"`
	// Judged says that Units are those that the job would have got, unless Refusal says why it would not have started.
	Judged  bool         `json:"judged,omitempty"`
	Units   []grant.Unit `json:"units,omitempty"`
	Refusal string       `json:"refusal,omitempty"`
	// Used are the indices of the cards on which it has had a process.
	Used []int `json:"used,omitempty"`
}

// Asked returns how many cards the job asked for.
func (o Observation) Asked() (cards int) {
	for _, need := range o.Needs {
		cards += need.Units
	}
	return cards
}

// SaveObservation replaces the job's observation.
func (h Host) SaveObservation(seen Observation) error {
	_ = os.Mkdir(h.path(observedDir), 0o755) // writing reports a failure
	return file.WriteState(h.jobFile(observedDir, seen.JobID), seen)
}

// HasObserved reports whether a hook in observe mode has run since the last boot.
func (h Host) HasObserved() bool { return mayExist(h.path(observedDir)) }

// Observations returns those that have not been forgotten.
func (h Host) Observations() (all []Observation) {
	ids, _ := spool.JobsIn(h.path(observedDir))
	for _, id := range ids {
		if seen, found, _ := file.ReadState[Observation](h.jobFile(observedDir, id)); found {
			all = append(all, seen)
		}
	}
	return all
}

// ForgetObservation removes the observation of a job that has ended.
func (h Host) ForgetObservation(id spool.JobID) { _ = os.Remove(h.jobFile(observedDir, id)) }

// ObservedSummary sums up the observations of ended jobs. It has a fixed size, and outlasts a reboot.
type ObservedSummary struct {
	Since time.Time `json:"since"`
	Jobs  int       `json:"jobs"`
	// Refused counts the jobs that would have been refused, and Unasked those that used more cards than they asked for.
	Refused int `json:"refused"`
	Unasked int `json:"unasked"`
	// The latest of each.
	LatestRefused []Observation `json:"latest_refused,omitempty"`
	LatestUnasked []Observation `json:"latest_unasked,omitempty"`
}

// With returns the summary with one more job.
func (s ObservedSummary) With(seen Observation) ObservedSummary {
	const kept = 50
	latest := func(list []Observation) []Observation {
		return append(list[max(len(list)-kept+1, 0):len(list):len(list)], seen)
	}
	if s.Jobs++; s.Since.IsZero() {
		s.Since = time.Now().UTC().Truncate(time.Second)
	}
	if seen.Refusal != "" {
		s.Refused++
		s.LatestRefused = latest(s.LatestRefused)
	}
	// A job whose request cannot be read has asked for something.
	if len(seen.Used) > seen.Asked() && (seen.Refusal == "" || seen.Needs != nil) {
		s.Unasked++
		s.LatestUnasked = latest(s.LatestUnasked)
	}
	return s
}

// ObservedFile returns the path of the summary. Removing it starts a new one.
func (h Host) ObservedFile() string { return h.Spool.Path("gpusensor.observed") }

// ObservedSummary returns the summary of the jobs that have ended.
func (h Host) ObservedSummary() (ObservedSummary, error) {
	summary, _, err := file.ReadState[ObservedSummary](h.ObservedFile())
	return summary, err
}

// SaveObservedSummary replaces the summary.
func (h Host) SaveObservedSummary(summary ObservedSummary) error {
	return h.Spool.AsOwner(func() error { return file.WriteState(h.ObservedFile(), summary) })
}
