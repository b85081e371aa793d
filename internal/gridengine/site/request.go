package site

import (
	"maps"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/syntax"
)

// Request is what a job asks for in the way of GPUs.
type Request struct {
	// Amounts are by the name of the count, before they are multiplied by any slots.
	Amounts map[string]float64
	// Models are expressions that each card's model must match. Memory and Capability are
	// the least that each card must have.
	Models             []string
	Memory, Capability float64
	// CUDAVersion is the least that the driver must run.
	CUDAVersion float64 `json:",omitempty"`
}

// Add takes in one item of -l, and ignores one that is not about GPUs. It fails for a
// memory size that cannot be read.
func (r *Request) Add(s Site, name, value string) error {
	switch {
	case s.HasCount(name):
		amount, _ := Amount(value)
		r.Set(name, amount)
	case name == attribute.Model.Name:
		r.Models = append(slices.Clip(r.Models), value)
	case name == attribute.Capability.Name:
		r.Capability, _ = syntax.Number(value)
	case name == attribute.CUDAVersion.Name:
		r.CUDAVersion, _ = syntax.Number(value)
	case name == attribute.Memory.Name:
		memory, err := syntax.Number(value)
		r.Memory = memory
		return err
	}
	return nil
}

// Set sets the amount of a count.
func (r *Request) Set(name string, amount float64) {
	if r.Amounts == nil {
		r.Amounts = map[string]float64{}
	}
	r.Amounts[name] = amount
}

// AsksForGPUs reports whether any amount is more than 0.
func (r Request) AsksForGPUs() bool {
	for _, amount := range r.Amounts {
		if amount > 0 {
			return true
		}
	}
	return false
}

// NamesKind reports whether the request asks for some model or memory.
func (r Request) NamesKind() bool { return r.Models != nil || r.Memory > 0 }

// Scope says which of a parallel job's tasks an item of -l is for. The numbers are those of
// Open Cluster Scheduler; other flavours have only AllTasks.
type Scope int

// The scopes.
const (
	AllTasks Scope = iota
	MasterTask
	SlaveTasks
)

// Covers reports whether the scope has a task at the place.
func (s Scope) Covers(place Place) bool {
	switch s {
	case MasterTask:
		return place.Master
	case SlaveTasks:
		return !place.Master || place.Slots > 1
	}
	return true
}

// ScopedRequest is a job's request for its master task and for each of its other tasks.
type ScopedRequest struct {
	Master, Slave Request
	// Scoped says that some count is requested for only the one or the others.
	Scoped bool
	// HostPart is what each slot takes of attribute.WholeHost.
	HostPart float64
}

// Add takes in one item of -l.
func (r *ScopedRequest) Add(s Site, scope Scope, name, value string) {
	if scope != SlaveTasks {
		_ = r.Master.Add(s, name, value) // qmaster has accepted the value
	}
	if scope != MasterTask {
		_ = r.Slave.Add(s, name, value)
	}
	r.Scoped = r.Scoped || scope != AllTasks && s.HasCount(name)
	if scope == AllTasks && name == attribute.WholeHost {
		r.HostPart, _ = Amount(value)
	}
}

// Names reports whether the job requests the count, even if only 0 of it.
func (r ScopedRequest) Names(count string) bool {
	_, forMaster := r.Master.Amounts[count]
	_, forSlaves := r.Slave.Amounts[count]
	return forMaster || forSlaves
}

// AsksForGPUs reports whether any task does.
func (r ScopedRequest) AsksForGPUs() bool { return r.Master.AsksForGPUs() || r.Slave.AsksForGPUs() }

// WithDefaults returns the request with the default of each count that it does not name.
func (r ScopedRequest) WithDefaults(s Site) ScopedRequest {
	r.Master.Amounts, r.Slave.Amounts = maps.Clone(r.Master.Amounts), maps.Clone(r.Slave.Amounts)
	for _, count := range s.Counts {
		if count.Default > 0 && !r.Names(count.Name) {
			r.Master.Set(count.Name, count.Default)
			r.Slave.Set(count.Name, count.Default)
		}
	}
	return r
}

// At adds up the requests of the tasks at a place: the cards there must suit them all, and
// the Amounts are what the job is charged there, with Slots if those count.
func (r ScopedRequest) At(s Site, place Place) (sum Request) {
	if !TakesHost(r.HostPart, place.Slots) {
		r.HostPart = 0
	}
	for scope, request := range [...]Request{MasterTask: r.Master, SlaveTasks: r.Slave} {
		if Scope(scope).Covers(place) {
			sum.Models = append(sum.Models, request.Models...)
			sum.Memory, sum.Capability = max(sum.Memory, request.Memory), max(sum.Capability, request.Capability)
			sum.CUDAVersion = max(sum.CUDAVersion, request.CUDAVersion)
		}
	}
	sum.Models = slices.Compact(slices.Sorted(slices.Values(sum.Models)))
	for _, count := range s.Counts {
		if amount := r.Demand(count).Charge(place); amount != 0 {
			sum.Set(count.Name, amount)
		}
	}
	for queue, slots := range place.Queues {
		if s.CountsSlotsOf(queue) {
			sum.Set(Slots.Name, sum.Amounts[Slots.Name]+float64(slots))
		}
	}
	return sum
}

// Demand returns what the job asks of a count.
func (r ScopedRequest) Demand(count Count) Demand {
	per := count.PerWhen(MayTakeHosts(r.HostPart))
	return Demand{per, r.Master.Amounts[count.Name], r.Slave.Amounts[count.Name], count.Boolean}
}
