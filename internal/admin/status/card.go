package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/syntax"
)

// GPU is one card.
type GPU struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid,omitempty"`
	Model string `json:"model,omitempty"`
	// RequestModel is the model as a request spells it.
	RequestModel string   `json:"request_model,omitempty"`
	UsedBytes    *uint64  `json:"memory_used_bytes,omitempty"`
	TotalBytes   *uint64  `json:"memory_total_bytes,omitempty"`
	Utilization  *int     `json:"utilization_percent,omitempty"`
	Celsius      *int     `json:"temperature_celsius,omitempty"`
	Watts        *float64 `json:"power_watts,omitempty"`
	Joules       *float64 `json:"energy_joules,omitempty"`
	MIG          bool     `json:"mig"`
	Healthy      bool     `json:"healthy"`
	Drained      bool     `json:"drained"`
	// Drain says who has drained it, when and why.
	Drain *attribute.Drain `json:"drain,omitempty"`
	// Reason says why the card is out of service.
	Reason string `json:"reason,omitempty"`
	// Slow is the cause of a hardware slowdown that lasts.
	Slow string `json:"slow,omitempty"`
	// CorrectedECC and UncorrectedECC count errors since the driver was loaded, on a card with ECC.
	CorrectedECC   *uint64              `json:"corrected_ecc_errors,omitempty"`
	UncorrectedECC *uint64              `json:"uncorrected_ecc_errors,omitempty"`
	XIDs           []attribute.XIDCount `json:"xids,omitempty"`
	// Holding is that of the whole card.
	Holding
	// SharedWith are the further holders of a card whose id an RSMAP repeats.
	SharedWith []Holder   `json:"shared_with,omitempty"`
	Instances  []Instance `json:"instances,omitempty"`
	// ShareableBytes is what the Shares may add up to, on a card that is set aside for them.
	ShareableBytes uint64 `json:"shareable_bytes,omitempty"`
	Shares         []Part `json:"shares,omitempty"`
	// Processes is nil if the driver does not tell.
	Processes []Process `json:"processes,omitzero"`
	// Residents are the host's own processes, which leave the card free.
	Residents []Resident `json:"residents,omitempty"`
}

// Resident is as in package gpu.
type Resident struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// Holder is a job that has a grant.
type Holder struct {
	spool.JobID
	User string `json:"user"`
}

// Holding says who has a card or a part of one, if anybody does.
type Holding struct {
	Holder *Holder `json:"holder,omitempty"`
	// Idle says that the holder does nothing there, and IdleSeconds for how long the sensor has seen that.
	Idle        bool `json:"idle"`
	IdleSeconds *int `json:"idle_seconds,omitempty"`
	// Suspended is known only for the cluster's cards.
	Suspended bool `json:"suspended,omitempty"`
}

// Part is a share, or what an Instance has in common with one.
type Part struct {
	UsedBytes  *uint64 `json:"memory_used_bytes,omitempty"`
	TotalBytes *uint64 `json:"memory_total_bytes,omitempty"`
	Holding
}

// Instance is a MIG instance.
type Instance struct {
	UUID    string `json:"uuid,omitempty"`
	Profile string `json:"profile"`
	// Request is the complex by which jobs ask for the profile.
	Request     string `json:"request"`
	GPUInstance int    `json:"gpu_instance"`
	// ComputeInstance is set for one that has only a part of its GPU instance.
	ComputeInstance *uint64 `json:"compute_instance,omitempty"`
	Utilization     *uint64 `json:"utilization_percent,omitempty"`
	Part
}

// Process is a process on a card.
type Process struct {
	PID int `json:"pid"`
	// Job is nil for a process that belongs to no job.
	Job *spool.JobID `json:"job,omitempty"`
}

func pointer[T any](r gpu.Reading[T]) *T {
	if !r.Known {
		return nil
	}
	return &r.Value
}

// show adds what is known of the card beyond its readings.
func (g *GPU) show(use attribute.Use) {
	g.Reason, g.Slow, g.Drain = use.Reason, use.Slow, use.Drain
	for _, i := range use.Instances {
		g.Instances = append(g.Instances, Instance{
			Profile: i.Profile, Request: site.ProfileCount(i.Profile).Name,
			GPUInstance: int(i.GPUInstance.Value), ComputeInstance: pointer(i.ComputeInstance),
			Utilization: pointer(i.Utilization),
			Part:        Part{UsedBytes: pointer(i.UsedBytes), TotalBytes: pointer(i.TotalBytes)},
		})
	}
	for _, holder := range use.Holders {
		g.add(holder)
	}
}

// add puts a holder on the card or on its part of it. One whose instance is gone shows on the card.
func (g *GPU) add(h attribute.Holder) {
	job, _ := spool.ParseJobID(h.Job)
	held := Holding{Holder: &Holder{job, h.User}, Idle: h.Idle.Known}
	if held.Idle {
		held.IdleSeconds = new(int(h.Idle.Value / time.Second))
	}
	switch {
	case h.ShareBytes.Known:
		g.Shares = append(g.Shares, Part{pointer(h.UsedBytes), pointer(h.ShareBytes), held})
	case h.Instance.Known && h.Instance.Value < uint64(len(g.Instances)):
		g.Instances[h.Instance.Value].Holding = held
	case g.Holder == nil:
		g.Holding = held
	case !slices.Contains(g.SharedWith, *held.Holder) && *g.Holder != *held.Holder:
		g.SharedWith = append(g.SharedWith, *held.Holder)
	}
}

func (g *GPU) markSuspended(c *model.Cluster, host string) {
	mark := func(h *Holding) {
		if h.Holder != nil {
			job := c.HolderOn(host, h.Holder.JobID)
			h.Suspended = job != nil && job.Row.Suspended()
		}
	}
	mark(&g.Holding)
	for i := range g.Instances {
		mark(&g.Instances[i].Holding)
	}
	for i := range g.Shares {
		mark(&g.Shares[i].Holding)
	}
}

// row is the card, or one of its parts, as a line of a table.
type row struct {
	// place is the card's index, with the ids of an instance. name is what a request for it has.
	place, name string
	// instance is set for a MIG instance.
	instance *Instance
	isShare  bool
	// utilization is the row's own.
	utilization *float64
	Part
}

// rows returns the card's row, and then those of its parts.
func (g GPU) rows() []row {
	index := strconv.Itoa(g.Index)
	whole := Part{g.UsedBytes, g.TotalBytes, g.Holding}
	rows := []row{
		{place: index, name: cmp.Or(g.RequestModel, "-"), utilization: scaled(g.Utilization, 100), Part: whole},
	}
	for i, instance := range g.Instances {
		place := fmt.Sprint(index, "/", instance.GPUInstance)
		if instance.ComputeInstance != nil {
			place += fmt.Sprint(".", *instance.ComputeInstance)
		}
		rows = append(rows, row{
			place: place, name: "  " + instance.Request, instance: &g.Instances[i],
			utilization: scaled(instance.Utilization, 100), Part: instance.Part,
		})
	}
	for _, share := range g.Shares {
		request := site.ShareCount.Name + "=" + syntax.Size(float64(*share.TotalBytes))
		rows = append(rows, row{place: index, name: "  " + request, isShare: true, Part: share})
	}
	return rows
}

// held returns a row for each holder of the card or of a part.
func (g GPU) held() []row {
	rows := g.rows()
	for i := range g.SharedWith {
		rows = append(rows, rows[0])
		rows[len(rows)-1].Holder = &g.SharedWith[i]
	}
	return slices.DeleteFunc(rows, func(r row) bool { return r.Holder == nil })
}

func (g GPU) heldBy(job spool.JobID) bool {
	return slices.ContainsFunc(g.held(), func(r row) bool { return r.Holder.JobID == job })
}

// whyOutOfService returns the card's fault, and then its drain with who made it and when.
func (g GPU) whyOutOfService() (lines []string) {
	if g.Reason != "" {
		lines = append(lines, g.Reason)
	}
	if g.Drain != nil && !g.Healthy {
		lines = append(lines, g.Drain.String())
	}
	if g.Drain != nil {
		lines = append(lines, "drained "+g.Drain.Origin())
	}
	return lines
}

func (g GPU) health() string {
	switch {
	case g.Reason == "" && g.Slow != "":
		return "slow"
	case g.Reason == "":
		return "ok"
	case !g.Healthy:
		return "faulty"
	case g.Drained:
		return "drained"
	}
	return "closed"
}

// busy leaves the cell of a part empty, and has "-" for a card, if there is no utilisation.
func (r row) busy() string {
	switch {
	case r.utilization == nil && (r.isShare || r.instance != nil):
		return ""
	case r.utilization == nil:
		return "-"
	}
	return fmt.Sprintf("%3.0f%%", 100**r.utilization)
}

func (r row) busyWithBar() string {
	if r.utilization == nil {
		return r.busy()
	}
	return bar(*r.utilization) + " " + r.busy()
}

func (p Part) hasMemory() bool { return p.UsedBytes != nil && p.TotalBytes != nil && *p.TotalBytes > 0 }

func (p Part) memoryWithBar() string {
	if !p.hasMemory() {
		return p.memory()
	}
	return bar(float64(*p.UsedBytes)/float64(*p.TotalBytes)) + " " + p.memory()
}

func (p Part) memory() string {
	if !p.hasMemory() {
		return "-"
	}
	used, total := float64(*p.UsedBytes)/(1<<30), float64(*p.TotalBytes)/(1<<30)
	if total < 1 {
		return fmt.Sprintf("%4.1f/%.1fG", used, total)
	}
	return fmt.Sprintf("%4.1f/%.0fG", used, total)
}

func (h Holding) jobAndUser() (job, user string) {
	if h.Holder == nil {
		return "-", "-"
	}
	return h.Holder.String(), h.Holder.User
}

func (h Holding) idleAtLeast(least time.Duration) bool {
	return h.IdleSeconds != nil && time.Duration(*h.IdleSeconds)*time.Second >= least
}

func (h Holding) idleTime() string {
	if h.IdleSeconds == nil {
		return "-"
	}
	return shortTime(*h.IdleSeconds)
}

// shortTime has at most two units.
func shortTime(seconds int) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < minute:
		return fmt.Sprintf("%ds", seconds)
	case seconds < hour:
		return fmt.Sprintf("%dm", seconds/minute)
	case seconds < day:
		return fmt.Sprintf("%dh%02dm", seconds/hour, seconds%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", seconds/day, seconds%day/hour)
	}
}

// idleFor ends a sentence about an idle holder.
func (h Holding) idleFor() string {
	if !h.idleAtLeast(time.Second) {
		return ""
	}
	return " for " + h.idleTime()
}
