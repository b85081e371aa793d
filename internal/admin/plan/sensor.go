package plan

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/sys/list"

	"gpusensor/internal/gridengine/cluster"
)

const loadSensor = "load_sensor"

// cSensor is the name of the load sensor in C that sites may have used before.
const cSensor = "cuda_sensor"

// isSensor reports whether an item of load_sensor is this program.
func isSensor(path string) bool { return filepath.Base(path) == cluster.ProgramName }

// sensorIn returns the path of this program in a value of load_sensor, or "".
func sensorIn(sensors string) string {
	return cmp.Or(list.Where(cluster.SplitList(sensors), isSensor)...)
}

// HasSensor reports whether a value of load_sensor names this program.
func HasSensor(list string) bool { return sensorIn(list) != "" }

// withSensor returns the list with path at the place of this program, or else at its end.
func withSensor(list, path string) string {
	sensors := cluster.SplitList(list)
	switch i := slices.IndexFunc(sensors, isSensor); {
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
	if !slices.ContainsFunc(sensors, isSensor) {
		return list
	}
	return strings.Join(slices.DeleteFunc(sensors, isSensor), ",")
}

// sensorSettings make the program run on the hosts. A host's own list replaces the global one, so a
// list that is made here copies it. This program then comes first, and otherwise last, which tells
// uninstall whether the list was the site's.
func (v *view) sensorSettings() (settings Settings) {
	path, inherited := v.goal.Path, v.Global.Get(loadSensor)
	if v.goal.coversAll() {
		inherited = withSensor(inherited, path)
		settings.set(Address{ConfigurationKind, Global, loadSensor}, inherited)
	}
	for _, o := range v.targets {
		list, where := inherited, Address{ConfigurationKind, o.Host, loadSensor}
		if _, hasOwn := v.Local[o.Host].Lookup(loadSensor); hasOwn {
			list = v.Setting(o.Host, loadSensor)
			settings.set(where, withSensor(list, path))
		} else if withSensor(list, path) != list {
			settings.set(where, strings.TrimSuffix(path+","+withoutSensor(list), ","))
		}
		if strings.Contains(list, cSensor) {
			v.notes.addHost(cSensor+" reports some of the same names on %s; "+
				"take it out of load_sensor with qconf -mconf", o.Host)
		}
	}
	settings.set(notice, "")
	return settings
}

// FormerReports returns the hosts whose reports have to lapse before one can show that the program
// is at its path, and those among them that run it at another. The reports of a sensor that is gone,
// as after an uninstall, matter only to hooks.
func (w Wanted) FormerReports() (hosts, moved []string) {
	v := w.view
	for _, o := range v.targets {
		switch sensors := v.Setting(o.Host, loadSensor); {
		case !o.Reporting || sensorIn(sensors) == v.goal.Path:
		case HasSensor(sensors):
			hosts, moved = append(hosts, o.Host), append(moved, o.Host)
		case v.goal.Hooks != NoHooks || v.goal.Replays:
			hosts = append(hosts, o.Host)
		}
	}
	return hosts, moved
}
