package state

import (
	"cmp"
	"os"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/file"
)

// activityFile has the Activity. Its time is that of the sensor's last report.
const activityFile = "activity"

// Activity is what the sensor has measured up to its last report, and no single reading can show.
type Activity struct {
	// At is the time of that report, and Interval the time from the one before it.
	At       time.Time      `json:"-"`
	Interval time.Duration  `json:"interval,omitempty"`
	Units    []UnitActivity `json:"holdings,omitempty"`
	// Slow has the cause for each slow card, by its UUID.
	Slow map[string]string `json:"slow,omitempty"`
}

// UnitActivity is what a job does with one of its units.
type UnitActivity struct {
	spool.JobID
	Unit string `json:"uuid"`
	// Utilization is the unit's own mean over the Interval.
	Utilization *int `json:"utilization_percent,omitempty"`
	// QuietSince is since when the job is known to have done nothing there. Idle says that this covers the Interval.
	QuietSince time.Time `json:"quiet_since"`
	Idle       bool      `json:"idle,omitempty"`
}

// Of returns the zero UnitActivity if nothing is known.
func (a Activity) Of(job spool.JobID, unit string) UnitActivity {
	if at := slices.IndexFunc(a.Units, func(u UnitActivity) bool { return u.JobID == job && u.Unit == unit }); at >= 0 {
		return a.Units[at]
	}
	return UnitActivity{}
}

// Utilization returns the mean of a held card or MIG instance.
func (a Activity) Utilization(uuid string) gpu.Reading[int] {
	isMeasured := func(u UnitActivity) bool { return u.Unit == uuid && u.Utilization != nil }
	if at := slices.IndexFunc(a.Units, isMeasured); at >= 0 {
		return gpu.Known(*a.Units[at].Utilization)
	}
	return gpu.Reading[int]{}
}

// WithMeans returns the snapshot with each held card's mean in place of its utilisation of the moment.
func (a Activity) WithMeans(snapshot gpu.Snapshot) gpu.Snapshot {
	if a.Units == nil {
		return snapshot
	}
	snapshot.Devices = slices.Clone(snapshot.Devices)
	for i := range snapshot.Devices {
		if card := &snapshot.Devices[i]; card.Utilization.Known {
			card.Utilization = cmp.Or(a.Utilization(card.UUID), card.Utilization)
		}
	}
	return snapshot
}

// IsEmpty reports whether no card is held or slow.
func (a Activity) IsEmpty() bool { return len(a.Units)+len(a.Slow) == 0 }

// IsCurrent is false once the sensor has missed its reports.
func (a Activity) IsCurrent() bool { return time.Since(a.At).Abs() < 2*max(a.Interval, time.Minute) }

// Activity returns what the sensor saved last. It is zero if there has been no report since the host booted.
func (h Host) Activity() Activity {
	info, err := os.Lstat(h.path(activityFile))
	if h.Spool == "" || err != nil {
		return Activity{}
	}
	activity, _, _ := file.ReadState[Activity](h.path(activityFile))
	activity.At = info.ModTime()
	return activity
}

// SaveActivity replaces it.
func (h Host) SaveActivity(activity Activity) error {
	return cmp.Or(file.WriteState(h.path(activityFile), activity), h.NoteReport(activity.At))
}

// NoteReport records a report that has left the Activity as it was. It fails until SaveActivity has been called.
func (h Host) NoteReport(at time.Time) error { return os.Chtimes(h.path(activityFile), at, at) }
