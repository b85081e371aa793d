package setup

import (
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
)

const loadSensor = "load_sensor"

// IsSensor reports whether an item of load_sensor is this program.
func IsSensor(path string) bool { return filepath.Base(path) == cluster.ProgramName }

// withSensor returns the list with path at the place of this program, or else at its end.
func withSensor(list, path string) string {
	sensors := cluster.SplitList(list)
	switch i := slices.IndexFunc(sensors, IsSensor); {
	case i < 0:
		sensors = append(sensors, path)
	case sensors[i] == path:
		return list
	default:
		sensors[i] = path
	}
	return strings.Join(sensors, ",")
}

func withoutSensor(list string) string {
	sensors := cluster.SplitList(list)
	if !slices.ContainsFunc(sensors, IsSensor) {
		return list
	}
	return strings.Join(slices.DeleteFunc(sensors, IsSensor), ",")
}

// addSensor makes path run on the hosts. A host's own list replaces the global one, so a
// list that is made here copies it. This program then comes first, and otherwise last,
// which tells removeSensor whether the list was the site's.
func (p *plan) addSensor(e *edit, path string, hosts []string, everywhere bool) {
	if everywhere {
		e.setGlobal(loadSensor, withSensor(e.Global.Get(loadSensor), path))
	}
	var withOldSensor []string
	for _, host := range hosts {
		list := e.Setting(host, loadSensor)
		if strings.Contains(list, "cuda_sensor") {
			withOldSensor = append(withOldSensor, host)
		}
		switch _, own := e.Local[host].Lookup(loadSensor); {
		case withSensor(list, path) == list:
		case own:
			e.setLocal(host, loadSensor, withSensor(list, path))
		default:
			e.setLocal(host, loadSensor, strings.TrimSuffix(path+","+withoutSensor(list), ","))
		}
	}
	if withOldSensor != nil {
		p.note("cuda_sensor reports some of the same names on %s; take it out of load_sensor with qconf -mconf", text.Some(withOldSensor))
	}
}

func removeSensor(e *edit) {
	e.setGlobal(loadSensor, withoutSensor(e.Global.Get(loadSensor)))
	for host, local := range e.before.Local {
		list := local.Get(loadSensor)
		rest := withoutSensor(list)
		switch {
		case rest == list:
		case IsSensor(cluster.SplitList(list)[0]) && slices.Equal(cluster.SplitList(rest), cluster.SplitList(e.Global.Get(loadSensor))):
			e.inherit(host, loadSensor)
		default:
			e.setLocal(host, loadSensor, rest)
		}
	}
}
