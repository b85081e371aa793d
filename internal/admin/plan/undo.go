package plan

import (
	"cmp"

	"gpusensor/internal/text"
)

// WantUndone returns the inverse of steps that have added no hook, given the state before them and
// after. What someone has edited since stays.
func WantUndone(steps []Step, before, after State) Wanted {
	wanted, hadSensor, valueAt := Wanted{removes: true}, before.SensorPath() != "", after.values()
	record := recordOf(steps)
	var staying []string
	for _, c := range record.Changes {
		switch now := valueAt(c.Address); {
		case c.Entry == loadSensor && HasSensor(now): // where it is not edited, the inverse has the very text
			wanted.Settings.set(c.Address, after.withFormerSensor(now, c.Before))
		case c.Entry != "", c.Kind == ConfigurationKind, c.Kind == FolderKind && after.UsageFolder.HasRecords:
		case c.Kind == ComplexKind && c.Before == "" && hadSensor: // qmaster keeps one that a sensor reports
			staying = append(staying, c.Object)
		default:
			wanted.Settings.set(c.Address, c.Before)
		}
	}
	wanted.Settings = append(wanted.Settings, after.inverse(record)...)
	wanted.Settings = append(wanted.Settings, after.emptiedConfigurations(wanted.Settings, record.added)...)
	wanted.Settings.set(notice, "")
	if !before.Record.Found && !hadSensor {
		wanted.Settings.set(after.recordFile(), "")
	}
	if staying != nil {
		wanted.Notes = []string{"the new complexes stay, since the sensors may report them: " + text.Some(staying)}
	}
	return wanted
}

// recordOf has all that the steps have changed, each place once. Unlike the stored one, it has files too.
func recordOf(steps []Step) *Record {
	r := &Record{index: map[Address]int{}}
	for _, step := range steps {
		for _, c := range step.Changes {
			if i, found := r.index[c.Address]; found {
				r.Changes[i].After = c.After
			} else {
				r.index[c.Address], r.Changes = len(r.Changes), append(r.Changes, c)
			}
		}
	}
	return r
}

// withFormerSensor returns a load_sensor with this program as an earlier value had it, or else without.
func (s *State) withFormerSensor(now, before string) string {
	if former := sensorIn(before); former != "" {
		return withSensor(now, former)
	}
	return cmp.Or(withoutSensor(now), s.None())
}
