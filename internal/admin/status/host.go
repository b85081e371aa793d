// Package status shows the GPUs of a host or a cluster: as tables, as JSON and as metrics.
package status

import (
	"slices"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
)

// Host is the JSON of "gpusensor status". A reading that is not available is nil.
type Host struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	Driver  string `json:"driver,omitempty"`
	// Error says why the driver could not be read.
	Error string `json:"error,omitempty"`
	GPUs  []GPU  `json:"gpus"`
	// Unconfined are the running jobs that can open other jobs' GPUs.
	Unconfined []Unconfined `json:"unconfined,omitempty"`
}

// Unconfined is a job that the hooks should have confined, and that is not.
type Unconfined struct {
	Holder
	Cause string `json:"cause"`
}

// GPU is one card of a Host.
type GPU struct {
	Index       int      `json:"index"`
	UUID        string   `json:"uuid,omitempty"`
	Model       string   `json:"model,omitempty"`
	UsedBytes   *uint64  `json:"memory_used_bytes,omitempty"`
	TotalBytes  *uint64  `json:"memory_total_bytes,omitempty"`
	Utilization *int     `json:"utilization_percent,omitempty"`
	Celsius     *int     `json:"temperature_celsius,omitempty"`
	Watts       *float64 `json:"power_watts,omitempty"`
	Joules      *float64 `json:"energy_joules,omitempty"`
	MIG         bool     `json:"mig"`
	Healthy     bool     `json:"healthy"`
	Drained     bool     `json:"drained"`
	// Reason says why the card is out of service.
	Reason string  `json:"reason,omitempty"`
	Holder *Holder `json:"holder,omitempty"`
	// SharedWith are the further holders of a card whose id an RSMAP repeats.
	SharedWith []Holder `json:"shared_with,omitempty"`
	// Idle marks a card that is held and does nothing.
	Idle bool `json:"idle"`
	// Processes is nil if the driver does not tell.
	Processes []Process `json:"processes,omitzero"`
}

// Holder is the job that has a grant on a card.
type Holder struct {
	spool.JobID
	User string `json:"user"`
}

// Process is a compute process on a card.
type Process struct {
	PID int `json:"pid"`
	// Job is nil for a process that belongs to no job.
	Job *spool.JobID `json:"job,omitempty"`
}

func (g GPU) heldBy(job spool.JobID) bool {
	return g.Holder != nil && g.Holder.JobID == job || slices.ContainsFunc(g.SharedWith, func(h Holder) bool { return h.JobID == job })
}

func pointer[T any](r gpu.Reading[T]) *T {
	if !r.Known {
		return nil
	}
	return &r.Value
}

func thousandths[N int | uint64](r gpu.Reading[N]) *float64 {
	return pointer(gpu.Reading[float64]{Value: float64(r.Value) / 1000, Known: r.Known})
}

// OfHost joins a snapshot with the host's drains and grants. The zero state.Host has none. The process ids of
// a recorded host are not those of this one.
func OfHost(name string, snapshot gpu.Snapshot, here state.Host, recorded bool) (Host, error) {
	host := Host{Version: 1, Host: name, Driver: snapshot.Driver, Error: snapshot.Fault.Text, GPUs: []GPU{}}
	bookings, err := here.BookingsFor(snapshot)
	for _, g := range bookings.Grants {
		if cause := here.Incidents(g.JobID).Unconfined; cause != "" {
			host.Unconfined = append(host.Unconfined, Unconfined{Holder{g.JobID, g.Owner}, cause})
		}
	}
	for _, card := range bookings.Cards(snapshot.Devices) {
		g := GPU{
			Index: card.Index, UUID: card.UUID, Model: card.Name, UsedBytes: pointer(card.UsedBytes), TotalBytes: pointer(card.TotalBytes),
			Utilization: pointer(card.Utilization), Celsius: pointer(card.Celsius), Watts: thousandths(card.Milliwatts), Joules: thousandths(card.Millijoules),
			MIG: card.MIG, Healthy: card.Unhealthy() == "", Drained: card.Drain != nil, Reason: card.OutOfService(),
		}
		for _, holder := range card.Holders {
			g.SharedWith = append(g.SharedWith, Holder{holder.JobID, holder.Owner})
		}
		if card.Holders != nil {
			g.Holder, g.SharedWith = &g.SharedWith[0], g.SharedWith[1:]
			g.Idle = card.Utilization == gpu.Known(0)
		}
		if card.Processes.Known {
			g.Processes = []Process{}
		}
		for _, pid := range card.Processes.Value {
			process := Process{PID: pid}
			if running, visible := proc.Read(pid); (recorded || !visible) && g.Holder != nil {
				process.Job = &g.Holder.JobID // it cannot be looked up, so assume that it is the holder's
			} else if task, inJob := here.Spool.TaskOf(running); inJob && !recorded {
				process.Job = &task.Job
			}
			g.Processes = append(g.Processes, process)
		}
		host.GPUs = append(host.GPUs, g)
	}
	return host, err
}
