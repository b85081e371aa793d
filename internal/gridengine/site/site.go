// Package site says how a cluster counts GPUs (Site), what its hosts have (Offer), what a
// job asks for (Request), and whether the two fit (Match).
package site

import (
	"fmt"
	"strings"

	"gpusensor/internal/gridengine/syntax"
	"gpusensor/qconf"
)

// Site is how a cluster counts GPUs.
type Site struct {
	// Count is the consumable that counts them.
	Count Count
}

// Counting returns the site whose count has this name. How the count is defined is unknown
// until Defined is called.
func Counting(name string) Site { return Site{Count{Name: name}} }

// Defined returns the site with its count's definition from the cluster's complexes.
func (s Site) Defined(complexes qconf.ComplexList) Site {
	s.Count.Definition, _ = complexes.Find(s.Count.Name)
	return s
}

// Count is a complex that counts GPUs.
type Count struct {
	Name string
	// Definition is zero if the cluster has no such complex.
	Definition qconf.Complex
}

// Exists reports whether the cluster has the complex.
func (c Count) Exists() bool { return c.Definition.Name != "" }

// Per returns what the count is charged for; "" if it is not a consumable.
func (c Count) Per() Per { return PerOf(c.Definition) }

// IsRSMAP reports whether its capacities have ids.
func (c Count) IsRSMAP() bool { return c.Definition.Type == "RSMAP" }

// LacksIDs reports whether the count is an RSMAP and the capacity a bare number.
func (c Count) LacksIDs(capacity Capacity) bool {
	return c.IsRSMAP() && capacity.Count > 0 && capacity.IDs == nil
}

// Default returns what a job is charged that does not request the count.
func (c Count) Default() float64 {
	amount, _ := syntax.Number(c.Definition.Default)
	return amount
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

// UnmarshalText reads job or slot, the two that a submit policy can reckon with.
func (p *Per) UnmarshalText(text []byte) error {
	*p = Per(strings.ToLower(string(text)))
	if *p != PerJob && *p != PerSlot {
		return fmt.Errorf("expected one of [job slot], not %.40q", text)
	}
	return nil
}

// Place is a job's part on one host.
type Place struct {
	Slots int
	// Master says that the job's master task runs there.
	Master bool
}

// Times returns how often a request is charged at the place.
func (p Per) Times(place Place) int {
	switch {
	case p == PerSlot:
		return place.Slots
	case p == PerHost, p == PerJob && place.Master:
		return 1
	}
	return 0
}
