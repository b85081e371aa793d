package plan

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
)

// WantUndone returns the inverse of steps that have added no hook, given the state before them and
// after. What someone has edited since stays.
func WantUndone(steps []Step, before, after State) Wanted {
	wanted, hadSensor, valueAt := Wanted{removes: true}, before.SensorPath() != "", after.values()
	var staying []string
	for _, step := range slices.Backward(steps) {
		for _, c := range step.Changes {
			switch {
			case c.Kind == FolderKind && after.UsageFolder.HasRecords:
			case c.Kind == ComplexKind && c.Before == "" && hadSensor: // qmaster keeps one that a sensor reports
				staying = append(staying, c.Object)
			case c.Kind == HostKind && !sameValue(valueAt(c.Address), c.After):
			case c.Kind == ConfigurationKind:
				wanted.Settings.set(c.Address, after.undoneInConfiguration(c, valueAt(c.Address)))
			default:
				wanted.Settings.set(c.Address, c.Before)
			}
		}
	}
	wanted.Settings = after.keepingConfigurationsInUse(wanted.Settings)
	wanted.Settings.set(notice, "")
	if !before.Record.Found && !hadSensor {
		wanted.Settings.set(after.recordFile(), "")
	}
	if staying != nil {
		wanted.Notes = []string{"the new complexes stay, since the sensors may report them: " + text.Some(staying)}
	}
	return wanted
}

// undoneInConfiguration returns the value that takes a change back, given the one that is there now.
func (s *State) undoneInConfiguration(c Change, now string) string {
	if now == c.After {
		return c.Before
	} else if c.Entry != loadSensor || !HasSensor(now) {
		return now
	}
	if former := sensorIn(c.Before); former != "" {
		return withSensor(now, former)
	}
	return cmp.Or(withoutSensor(now), s.None())
}

// keepingConfigurationsInUse drops the removal of each host's configuration in which the settings leave an entry.
func (s *State) keepingConfigurationsInUse(settings Settings) Settings {
	isRemoved := map[Address]bool{}
	for _, setting := range settings {
		isRemoved[setting.Address] = setting.Value == ""
	}
	return slices.DeleteFunc(settings, func(setting Setting) bool {
		stays := func(e cluster.Entry) bool { return !isRemoved[Address{ConfigurationKind, setting.Object, e.Name}] }
		isWhole := setting.Kind == ConfigurationKind && setting.Entry == ""
		return isWhole && slices.ContainsFunc(s.Local[setting.Object], stays)
	})
}
