package loadsensor

import (
	"math/rand/v2"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/meter"
	"gpusensor/internal/host/state"
)

// metering is the sensor's watch on the held cards.
type metering struct {
	meter meter.Meter
	// jobOf is renewed whenever the grants are read.
	jobOf state.JobFinder
	// ticking says that tick is running.
	ticking bool
	// emptySince is the time in the host's file while that says that no card is held or slow; else zero.
	emptySince time.Time
	saveFailed bool
}

// noteInterval is how exactly the time of the last report is kept while there is nothing else to save.
const noteInterval = 10 * time.Second

// follow has the grants metered from now on.
func (s *Sensor) follow(grants []grant.Grant) {
	m := &s.metering
	m.meter.Follow(grants, time.Now())
	m.jobOf = s.keeper.host.JobFinder(grants)
	if !m.ticking && !m.meter.IsEmpty() && s.keeper.underExecd && s.source.Replay == "" {
		m.ticking = true
		go s.tick()
	}
}

// tick samples until no card is held.
func (s *Sensor) tick() {
	for goesOn := true; goesOn; {
		time.Sleep(meter.Pause(rand.Float64()))
		s.busy.Lock()
		if goesOn = !s.closed && !s.metering.meter.IsEmpty(); goesOn {
			s.metering.meter.Sample(s.source.Sample, s.metering.jobOf, time.Now())
		}
		if goesOn && s.metering.meter.WentOverShare() { // its neighbours cannot wait for the next report
			bookings, _ := s.keeper.host.Bookings(s.keeper.inventory)
			s.keeper.watchShares(bookings.Cards(s.source.Read().Devices))
		}
		s.metering.ticking = goesOn
		s.busy.Unlock()
	}
}

func (s *Sensor) catchUpMeter() {
	s.metering.meter.CatchUp(s.source.Sample, s.metering.jobOf, time.Now())
}

// measure ends a load interval, and leaves its figures for the commands.
func (s *Sensor) measure(grants []grant.Grant, grantsAreKnown bool, devices []gpu.Device) state.Activity {
	m, host := &s.metering, s.keeper.host
	if !s.keeper.underExecd { // it has not been watching
		if activity := host.Activity(); activity.IsCurrent() {
			return activity
		}
		return state.Activity{}
	}
	if grantsAreKnown {
		s.follow(grants)
	}
	s.catchUpMeter()
	activity := m.meter.Report(devices, time.Now())
	if activity.IsEmpty() && !m.emptySince.IsZero() {
		if activity.At.Sub(m.emptySince) < noteInterval {
			return activity
		}
		if m.emptySince = activity.At; host.NoteReport(activity.At) == nil {
			return activity
		}
	}
	err := host.SaveActivity(activity)
	if err != nil && !m.saveFailed && !activity.IsEmpty() {
		host.Logf("status and metrics will lack the jobs' utilisation and idle times: %v", err)
	}
	if m.saveFailed, m.emptySince = err != nil, (time.Time{}); err == nil && activity.IsEmpty() {
		m.emptySince = activity.At
	}
	return activity
}
