package loadsensor

import (
	"io"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/relay"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
)

// serving is the sensor's work for the hooks.
type serving struct {
	listener io.Closer
	// stamp is that of the socket, which somebody may remove.
	stamp       file.Stamp
	loggedError string
	// releasing says that a drain has asked the sensor to keep the devices closed.
	releasing bool
	// last is the latest read for a hook, and lastBegan when that began.
	last      gpu.Snapshot
	lastBegan time.Time
}

func (s *serving) close() {
	if s.listener != nil {
		_ = s.listener.Close()
		s.listener = nil
	}
}

// listen makes the socket if it is missing. It comes before a read, so that a hook need not start
// the driver beside a sensor that is just doing so.
func (s *Sensor) listen() {
	host, serving := s.keeper.host, &s.serving
	if !s.keeper.underExecd || s.source.Replay != "" ||
		serving.listener != nil && file.StampOf(host.SocketPath()) == serving.stamp {
		return
	}
	serving.close()
	uid, gid, err := host.Spool.Owner()
	if err == nil {
		serving.listener, err = relay.Listen(host.SocketPath(), uid, gid, forHooks{s})
	}
	if serving.stamp = file.StampOf(host.SocketPath()); err != nil && err.Error() != serving.loggedError {
		serving.loggedError = err.Error()
		host.Logf("each hook has to start the driver itself: %v", err)
	}
}

// forHooks is the relay.Sensor.
type forHooks struct{ *Sensor }

func (s forHooks) canServe() bool { return !s.closed && s.source.Replay == "" && !s.serving.releasing }

// Read also brings the host's state up to date with what it finds, as far as a hook depends on that.
// It declines for a fault, which a new helper may not have.
func (s forHooks) Read() (gpu.Snapshot, bool) {
	asked := time.Now()
	s.busy.Lock()
	defer s.busy.Unlock()
	if !s.canServe() {
		return gpu.Snapshot{}, false
	}
	if serving := &s.serving; serving.lastBegan.Before(asked) { // hooks that have waited together share a read
		serving.lastBegan, s.source.Links = time.Now(), true
		snapshot := s.source.Read()
		s.source.Links = false
		_ = s.keeper.noteXIDs(s.source.TakeRaised(), s.settings.HardwareXIDs) // they are unsaved then
		serving.last = state.Bookings{Drains: s.keeper.unsavedDrains()}.WithFaults(snapshot)
		s.catchUp(snapshot.Devices)
	}
	return s.serving.last, s.serving.last.Fault.Code == 0
}

func (s forHooks) LimitMemory(limit driver.MemoryLimit) (bool, error) {
	s.busy.Lock()
	defer s.busy.Unlock()
	if !s.canServe() {
		return false, nil
	}
	return true, s.source.LimitMemory(limit)
}

func (s forHooks) HookEnded() {
	s.busy.Lock()
	defer s.busy.Unlock()
	if !s.closed {
		s.catchUp(nil)
	}
}

// catchUp begins to meter new grants. It completes the tallies of jobs that have given theirs back,
// for which an epilog is waiting.
func (s forHooks) catchUp(devices []gpu.Device) {
	host, metered := s.keeper.host, &s.metering.meter
	grants, _, err := grant.List(host.Spool)
	if err != nil {
		return
	}
	s.follow(grants)
	ended := metered.Ended()
	if ended == nil {
		return
	}
	s.catchUpMeter()
	_ = host.Locked(time.Second, func() error { // or the next report does it
		for _, job := range ended {
			host.SampleUsage(job, devices, metered.Take(job))
		}
		return nil
	})
}
