package site

import (
	"fmt"
	"strings"

	"gpusensor/internal/gridengine/syntax"
	"gpusensor/qconf"
)

// Count is a complex that counts GPUs.
type Count struct {
	Name string `json:"name"`
	// Model, unless empty, limits the count to some cards; see Site.Covers.
	Model string `json:"model,omitempty"`
	// Profile, unless empty, makes it a count of MIG instances with that profile, such as 1g.10gb.
	Profile string `json:"profile,omitempty"`
	// Share makes it a count of bytes on a shared card.
	Share bool `json:"share,omitempty"`
	// Queues are those that hold the capacities, where the site keeps them in queues.
	Queues []string `json:"queues,omitempty"`

	// The next four repeat the Definition, for hosts that may not read that.
	Shortcut string `json:"shortcut,omitempty"`
	// Per is empty if the complex is no consumable.
	Per Per `json:"per,omitempty"`
	// Boolean says that a request is for one card, however many slots the job has.
	Boolean bool `json:"boolean,omitempty"`
	// Default is what a job is charged that does not request the count.
	Default float64 `json:"default,omitempty"`

	// Definition is zero unless WithComplexes has found the complex.
	Definition qconf.Complex `json:"-"`
}

// Slots is the count that stands for the slots of the site's SlotQueues.
var Slots = Count{Name: "slots", Per: PerSlot}

// As returns the count with this definition.
func (c Count) As(definition qconf.Complex) Count {
	c.Definition, c.Per, c.Boolean = definition, PerOf(definition), definition.Type == "BOOL"
	c.Shortcut, c.Default = definition.Shortcut, 0
	if definition.Default != "" && !c.IsForced() {
		c.Default, _ = Amount(definition.Default)
	}
	return c
}

// Exists reports whether the cluster has the complex.
func (c Count) Exists() bool { return c.Definition.Name != "" }

// IsGeneral reports whether it counts whole cards of any model.
func (c Count) IsGeneral() bool { return c.Model == "" && c.IsWhole() }

// IsWhole reports whether it counts whole cards.
func (c Count) IsWhole() bool { return c.Profile == "" && !c.Share }

// IsRSMAP reports whether its capacities have ids.
func (c Count) IsRSMAP() bool { return c.Definition.Type == "RSMAP" }

// IsForced reports whether a host or queue with a capacity takes only jobs that request it.
func (c Count) IsForced() bool { return c.Definition.Requestable == "FORCED" }

// LacksIDs reports whether the count is an RSMAP and the capacity a bare number.
func (c Count) LacksIDs(capacity Capacity) bool {
	return c.IsRSMAP() && capacity.Count > 0 && capacity.IDs == nil
}

// Amount reads a request for a count, or a capacity. A bare "-l gpu" arrives as TRUE, and an
// RSMAP's amount may have ids after it.
func Amount(value string) (float64, error) {
	switch {
	case value == "" || strings.EqualFold(value, "true"):
		return 1, nil
	case strings.EqualFold(value, "false"):
		return 0, nil
	}
	number, _, _ := strings.Cut(value, "(")
	return syntax.Number(number)
}

// Per says what a request for a consumable is charged for.
type Per string

// The ways to charge a consumable.
const (
	PerSlot Per = "slot"
	PerJob  Per = "job"
	PerHost Per = "host"
)

// PerOf returns how a complex is charged; "" if it is not a consumable.
func PerOf(definition qconf.Complex) Per {
	switch definition.Consumable {
	case "YES":
		return PerSlot
	case "JOB":
		return PerJob
	case "HOST":
		return PerHost
	}
	return ""
}

// UnmarshalText reads job, slot or host.
func (p *Per) UnmarshalText(text []byte) error {
	*p = Per(strings.ToLower(string(text)))
	if *p != PerJob && *p != PerSlot && *p != PerHost {
		return fmt.Errorf("expected one of [job slot host], not %.40q", text)
	}
	return nil
}

// Place is a job's part on one host.
type Place struct {
	Slots int `json:"slots"`
	// Master says that the job's master task runs there.
	Master bool `json:"master,omitempty"`
	// Queues has the job's slots there by queue.
	Queues map[string]int `json:"queues,omitempty"`
	// FirstQueue is the one of them that is charged for a count that is not per slot.
	FirstQueue string `json:"first_queue,omitempty"`
}

// IsCalled reports whether a word of -l is the count's name or its shortcut.
func (c Count) IsCalled(word string) bool { return c.Name == word || c.Shortcut == word }

// StandardUrgency is Grid Engine's for a slot, and setup's for attribute.Urgency.
const StandardUrgency = 1000
