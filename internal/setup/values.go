package setup

import (
	"maps"
	"slices"
	"strings"

	"gpusensor/complexgen"
	"gpusensor/internal/cluster"
	"gpusensor/internal/text"
	"gpusensor/internal/units"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// Pinned are the load values that are copied into complex_values, because "qsub -w e"
// looks only there.
var Pinned = []string{"cuda.model", "cuda.mem", "cuda.cc"}

// StalePins returns the pinned values that a host should have and has not. Only a report
// without errors counts, and only a complex of the right type.
func StalePins(h cluster.Host, complexes qconf.ComplexList) cluster.Object {
	ours := qconf.ComplexList{Rows: complexgen.Definitions(0, sensor.Options{})}
	var stale cluster.Object
	for _, name := range Pinned {
		present, _ := complexes.Find(name)
		wanted, _ := ours.Find(name)
		value := h.Load.Get(name)
		if !h.Sound() || value == "" || present.Type != wanted.Type || SameValue(h.Values.Get(name), value) {
			continue
		}
		if bytes, err := units.Number(value); err == nil && wanted.Type == "MEMORY" && SameValue(units.Size(bytes), value) {
			value = units.Size(bytes)
		}
		stale = stale.With(name, value)
	}
	return stale
}

// SameValue compares values as numbers if they are, and else as a CSTRING is compared.
func SameValue(a, b string) bool {
	x, errA := units.Number(a)
	y, errB := units.Number(b)
	return strings.EqualFold(a, b) || errA == nil && errB == nil && x == y
}

// hostChanges gathers hosts by the change that they need, so that one call serves them all.
type hostChanges map[string][]string

func (c hostChanges) add(host string, values cluster.Object) {
	var items []string
	for _, e := range values {
		items = append(items, e.Name+"="+e.Value)
	}
	if list := strings.Join(items, ","); list != "" {
		c[list] = append(c[list], host)
	}
}

func (p *plan) setValues(changes hostChanges) {
	for _, list := range slices.Sorted(maps.Keys(changes)) {
		p.run("set "+list+" on "+text.Some(changes[list]),
			append([]string{"-mattr", "exechost", "complex_values", list}, changes[list]...)...)
	}
}

func (p *plan) removeValues(hosts []cluster.Host, names []string) {
	changes := hostChanges{}
	for _, h := range hosts {
		present := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return h.Values.Get(name) == "" })
		if list := strings.Join(present, ","); list != "" {
			changes[list] = append(changes[list], h.Name)
		}
	}
	for _, list := range slices.Sorted(maps.Keys(changes)) {
		p.run("remove "+list+" from the complex_values of "+text.Some(changes[list]),
			append([]string{"-dattr", "exechost", "complex_values", list}, changes[list]...)...)
	}
}
