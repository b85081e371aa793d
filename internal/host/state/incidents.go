package state

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
)

// Incidents are what has gone wrong for a running job on one host. They are kept in its
// spool directory, for status and doctor and for the epilog to print.
type Incidents struct {
	// Unconfined says why the job, or a part of it, can open other jobs' GPUs.
	Unconfined string `json:"unconfined,omitempty"`
	// Ended says that the sensor has ended the job for that.
	Ended bool `json:"ended,omitempty"`
	// Escaped says how a process of it left its cgroup, and was confined again.
	Escaped string `json:"escaped,omitempty"`
	// Trespass says which of its processes was ended for using a card that is not the job's.
	Trespass string `json:"trespass,omitempty"`
	// Told says that Unconfined need not be printed in the job's output again.
	Told bool `json:"told,omitempty"`
	// Cards has a sentence for each thing that has happened to one of its GPUs.
	Cards []string `json:"cards,omitempty"`
	// Fault says that one of those is a failure of the card, and not of the program.
	Fault bool `json:"fault,omitempty"`
	// Failed are the indices of the cards that have had such a failure.
	Failed []int `json:"failed,omitempty"`
	// Slow has a sentence for each of its cards that has been slow.
	Slow []string `json:"slow,omitempty"`
	// OverShare says how it went over its share of a card, and ToldOverShare that its output has that already.
	OverShare     string `json:"over_share,omitempty"`
	ToldOverShare bool   `json:"told_over_share,omitempty"`
	// EndedOverShare says that the sensor has ended the job for that.
	EndedOverShare bool `json:"ended_over_share,omitempty"`
	// UnwatchedShare says why the job's use of its share cannot be checked.
	UnwatchedShare string `json:"unwatched_share,omitempty"`
	// IdleWarning is the last that tend had for it, and ToldIdle says that its output has that.
	IdleWarning string `json:"idle_warning,omitempty"`
	ToldIdle    bool   `json:"told_idle,omitempty"`
	// EndedIdle says why it is ended for its idle cards. It has had the notify signal, and is killed at EndsAt.
	EndedIdle string    `json:"ended_idle,omitempty"`
	EndsAt    time.Time `json:"ends_at,omitzero"`
}

// maxCardIncidents bounds the file of a job whose card raises one XID after another.
const maxCardIncidents = 20

func (h Host) incidentsFile(id spool.JobID) string {
	return filepath.Join(h.Spool.JobDir(id), "gpusensor.incidents")
}

// Incidents returns the job's incidents on this host.
func (h Host) Incidents(id spool.JobID) Incidents {
	incidents, _, _ := file.ReadState[Incidents](h.incidentsFile(id))
	return incidents
}

// SaveIncidents replaces the job's incidents. The caller holds the lock.
func (h Host) SaveIncidents(id spool.JobID, incidents Incidents) {
	if err := h.Spool.AsOwner(func() error { return file.WriteState(h.incidentsFile(id), incidents) }); err != nil {
		h.Logf("job %s cannot be told what went wrong: %v", id, err)
	}
}

// ForgetIncidents removes the job's incidents. With KEEP_ACTIVE its next run would find them.
func (h Host) ForgetIncidents(id spool.JobID) {
	_ = h.Spool.AsOwner(func() error { return file.Remove(h.incidentsFile(id)) })
}

// CardIncident is something that has happened to one of a job's cards.
type CardIncident struct {
	Card     int
	Sentence string
}

// NoteCardFaults is noteCardIncidents for failures of the job's cards.
func (h Host) NoteCardFaults(id spool.JobID, failures ...CardIncident) {
	h.noteCardIncidents(id, true, failures...)
}

// noteCardIncidents adds and logs those that are new. The caller holds the lock.
func (h Host) noteCardIncidents(id spool.JobID, fault bool, happened ...CardIncident) {
	incidents := h.Incidents(id)
	before, isFirstFault := len(incidents.Cards)+len(incidents.Failed), fault && !incidents.Fault
	incidents.Fault = incidents.Fault || fault
	for _, one := range happened {
		if fault && !slices.Contains(incidents.Failed, one.Card) {
			incidents.Failed = append(incidents.Failed, one.Card)
		}
		hasRoom := isFirstFault || len(incidents.Cards) < maxCardIncidents
		if !slices.Contains(incidents.Cards, one.Sentence) && hasRoom {
			incidents.Cards = append(incidents.Cards, one.Sentence)
			h.Logf("job %s: %s", id, one.Sentence)
		}
	}
	if len(incidents.Cards)+len(incidents.Failed) > before {
		h.SaveIncidents(id, incidents)
	}
}

// CardFailures returns one for each of the grant's GPUs that the devices show to be
// unhealthy or gone. It leaves out XIDs, which NoteXIDs reports.
func CardFailures(g grant.Grant, devices []gpu.Device) (failures []CardIncident) {
	for _, held := range g.Units {
		reason := "lost: the driver no longer lists it"
		for i := range devices {
			if isCard(devices, i, held.CardID(), held.Card) {
				state := devices[i].State
				state.HardwareXID, state.Unavailable = 0, false
				reason = state.Unhealthy()
				isHeld := func(instance gpu.Instance) bool { return instance.UUID == held.ID }
				if reason == "" && held.Profile != "" && !slices.ContainsFunc(state.Instances, isHeld) {
					reason = "the job's MIG instance is gone"
				}
			}
		}
		if reason != "" {
			failures = append(failures, CardIncident{held.Card, fmt.Sprintf("GPU %d failed: %s", held.Card, reason)})
		}
	}
	return failures
}
