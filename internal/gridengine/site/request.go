package site

import (
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/syntax"
)

// Request is what a job asks for in the way of GPUs. The zero Request fits any offer.
type Request struct {
	// GPUs is the amount of the count, before it is multiplied by any slots.
	GPUs float64
	// Models are expressions that each card's model must match. Memory and Capability are
	// the least that each card must have.
	Models             []string
	Memory, Capability float64
}

// Add takes in one item of -l, and ignores one that is not about GPUs. It fails for a
// memory size that cannot be read.
func (r *Request) Add(s Site, name, value string) error {
	switch name {
	case s.Count.Name:
		amount, _ := Amount(value)
		r.GPUs = min(amount, math.MaxInt32)
	case attribute.Model.Name:
		r.Models = append(slices.Clip(r.Models), value)
	case attribute.Capability.Name:
		r.Capability, _ = syntax.Number(value)
	case attribute.Memory.Name:
		memory, err := syntax.Number(value)
		r.Memory = memory
		return err
	}
	return nil
}

// Amount reads the value of a request for the count. A bare "-l gpu" arrives as TRUE, and an
// RSMAP's amount may have ids after it.
func Amount(value string) (float64, error) {
	if value == "" || strings.EqualFold(value, "true") {
		return 1, nil
	}
	number, _, _ := strings.Cut(value, "(")
	return syntax.Number(number)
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
type ScopedRequest struct{ Master, Slave Request }

// Add takes in one item of -l.
func (r *ScopedRequest) Add(s Site, scope Scope, name, value string) {
	if scope != SlaveTasks {
		_ = r.Master.Add(s, name, value) // qmaster has accepted the value
	}
	if scope != MasterTask {
		_ = r.Slave.Add(s, name, value)
	}
}

// Largest returns the request of the task that asks for more GPUs, which some host must meet.
func (r ScopedRequest) Largest() Request {
	if r.Slave.GPUs > r.Master.GPUs {
		return r.Slave
	}
	return r.Master
}

// At adds up the requests of the tasks at a place: the cards there must suit them all.
func (r ScopedRequest) At(place Place) Request {
	switch {
	case !MasterTask.Covers(place):
		return r.Slave
	case !SlaveTasks.Covers(place):
		return r.Master
	}
	models := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Master.Models, r.Slave.Models))))
	return Request{r.Largest().GPUs, models, max(r.Master.Memory, r.Slave.Memory), max(r.Master.Capability, r.Slave.Capability)}
}

// Charge returns how much of the count the job is charged at a place.
func (r ScopedRequest) Charge(per Per, place Place) int {
	switch {
	case per == PerSlot && place.Master:
		return int(r.Master.GPUs) + int(r.Slave.GPUs)*max(place.Slots-1, 0)
	case per == PerJob && place.Master:
		return int(r.Largest().GPUs)
	}
	return int(r.At(place).GPUs) * per.Times(place)
}
