// Package status shows the GPUs of a host or a cluster: as tables, as JSON and as metrics.
package status

import (
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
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
	// Missing counts the cards that the host has had, and that the driver no longer lists.
	Missing int `json:"missing_gpus,omitempty"`
	// InsideJob is the job from inside which only some of the cards can be seen.
	InsideJob *spool.JobID `json:"inside_job,omitempty"`
	// InsideLogin says the same of a login by ssh.
	InsideLogin bool `json:"inside_login,omitempty"`
	// LastReport is when the load sensor made its latest report.
	LastReport time.Time `json:"last_report,omitzero"`
}

// Unconfined is a job that the hooks should have confined, and that is not.
type Unconfined struct {
	Holder
	Cause string `json:"cause"`
}

func thousandths[N int | uint64](r gpu.Reading[N]) *float64 {
	return pointer(gpu.Reading[float64]{Value: float64(r.Value) / 1000, Known: r.Known})
}

// hostReader has what the cards of one host are joined with.
type hostReader struct {
	here     state.Host
	recorded bool
	view     state.View
	mounts   confine.Mounts
}

// OfHost joins a snapshot with the host's drains and grants. The zero state.Host has none. The process ids of
// a recorded host are not those of this one.
func OfHost(name string, snapshot gpu.Snapshot, here state.Host, recorded bool) (Host, error) {
	view, err := here.View(snapshot, recorded)
	host := Host{
		Version: 1, Host: name, Driver: snapshot.Driver, Error: snapshot.Fault.Text, GPUs: []GPU{},
		Missing: view.Missing, InsideJob: view.InsideJob, InsideLogin: view.InsideLogin, LastReport: view.LastReport,
	}
	for _, g := range view.Grants {
		if cause := here.Incidents(g.JobID).Unconfined; cause != "" {
			host.Unconfined = append(host.Unconfined, Unconfined{Holder{g.JobID, g.Owner}, cause})
		}
	}
	r := hostReader{here, recorded, view, confine.ReadMounts()}
	for i := range view.Cards {
		host.GPUs = append(host.GPUs, r.gpuOf(&view.Cards[i]))
	}
	return host, err
}

func (r hostReader) gpuOf(card *state.Card) GPU {
	g := GPU{
		Index: card.Index, UUID: card.UUID, Model: card.Name, RequestModel: attribute.ModelOf(&card.Device),
		UsedBytes: pointer(card.UsedBytes), TotalBytes: pointer(card.TotalBytes),
		Utilization: pointer(card.Utilization), Celsius: pointer(card.Celsius),
		Watts: thousandths(card.Milliwatts), Joules: thousandths(card.Millijoules),
		MIG: card.MIG, Healthy: card.Unhealthy() == "", Drained: card.Drain != nil,
	}
	g.XIDs, g.CorrectedECC = card.XIDs, pointer(card.CorrectedECC)
	g.UncorrectedECC = pointer(gpu.Reading[uint64]{Value: card.UncorrectedECC, Known: card.ECC && card.Lost.Code == 0})
	if card.Shared != nil {
		g.ShareableBytes = card.ShareableBytes()
	}
	g.show(r.here.Use(card, r.view.Activity))
	for i, instance := range card.Instances {
		g.Instances[i].UUID = instance.UUID
	}
	for _, resident := range card.Residents {
		g.Residents = append(g.Residents, Resident{resident.PID, resident.Name})
	}
	if card.Processes.Known {
		g.Processes = []Process{}
	}
	for _, pid := range card.Processes.Value {
		g.Processes = append(g.Processes, Process{pid, r.jobOf(pid, card, g)})
	}
	return g
}

// jobOf takes a process that cannot be looked up for that of its instance's or its card's holder.
func (r hostReader) jobOf(pid int, card *state.Card, g GPU) *spool.JobID {
	if running, visible := proc.Read(pid); visible && !r.recorded {
		job, found := r.here.JobOfProcess(running, r.view.Grants, r.mounts)
		return pointer(gpu.Reading[spool.JobID]{Value: job, Known: found})
	}
	for i, instance := range card.Instances {
		if slices.Contains(instance.Processes.Value, pid) {
			if holder := g.Instances[i].Holder; holder != nil {
				return &holder.JobID
			}
			return nil
		}
	}
	if card.Holders == nil {
		return nil
	}
	return &card.Holders[0].JobID
}
