package driver

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// slowAfter is how long a slowdown takes to count as lasting. A card has a brief one when it
// changes its clocks, or when its power supply dips.
const slowAfter = 10 * time.Second

// slowdown follows a card's hardware slowdowns from reading to reading.
type slowdown struct {
	// now is the cause at the last reading, and lasting the cause while the card is slow.
	now, lasting string
	readAt       time.Time
	// level rises while the card is slowed down, and falls half as fast while it is not. So a
	// card that is slowed down on and off becomes slow too, and stays so.
	level time.Duration
}

// note takes a reading. A slowdown that is there at the first counts as one that has lasted.
func (s *slowdown) note(cause string, at time.Time) {
	elapsed := at.Sub(s.readAt)
	credit := min(elapsed, slowAfter/2) // two readings that are far apart may have met two brief ones
	switch {
	case s.readAt.IsZero() && cause != "":
		s.level = slowAfter
	case cause != "" && s.now != "":
		s.level += credit
	case cause != "" || s.now != "": // half of the time counts for it, and half against
		s.level += credit / 4
	default:
		s.level -= elapsed / 2
	}
	s.level = min(max(s.level, 0), slowAfter)
	s.now, s.readAt = cause, at
	if s.level == 0 {
		s.lasting = ""
	} else if cause != "" && (s.level == slowAfter || s.lasting != "") {
		s.lasting = cause
	}
}

// slowdownCause passes over what the driver does by design: a power cap, an idle card's low
// clocks, and holding a card at its target temperature. A failed reading has no cause either.
func (s *session) slowdownCause(handle nvml.Device) string {
	read := nvml.Device.GetCurrentClocksThrottleReasons
	if s.hasEventReasons {
		read = nvml.Device.GetCurrentClocksEventReasons
	}
	switch reasons := known(read(handle)).Value; {
	case reasons&nvml.ClocksThrottleReasonHwPowerBrakeSlowdown != 0:
		return "power brake"
	case reasons&nvml.ClocksThrottleReasonHwThermalSlowdown != 0:
		return "heat"
	case reasons&nvml.ClocksThrottleReasonHwSlowdown != 0:
		return "hardware slowdown"
	}
	return ""
}
