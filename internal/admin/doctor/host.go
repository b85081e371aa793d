package doctor

import (
	"cmp"
	"errors"
	"os"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/state"
	"gpusensor/internal/text"
)

// thisHost is what was read on the host that doctor runs on. Of one that hasNoCards, and inside a
// job that has none, little is read.
type thisHost struct {
	// name is the one in Grid Engine, as far as that is known.
	name, replay string
	snapshot     gpu.Snapshot
	view         state.View
	// hasNoCards says that the driver finds none, and that none are expected.
	hasNoCards, handsOutCards             bool
	stateError, roomError, kernelLogError error
	overdueUsage                          int
	observed                              state.ObservedSummary
	observedFile                          string
	// awaitedLogs are those that the usage records are for, if any is overdue.
	awaitedLogs []string
	// confinement is nil where no job gets cards.
	confinement *confinement
}

func (f *facts) readThisHost(options Options) {
	h := &f.here
	host, openError := state.Open(options.RunDir)
	h.name, _ = os.Hostname()
	if openError == nil {
		h.name = host.Name()
	}
	expectsCards := openError == nil && host.HasHadGPUs()
	if known := f.offers.Where(func(o site.Offer) bool { return cluster.SameHost(o.Host, h.name) }); known != nil {
		h.name, expectsCards = known[0].Host, expectsCards || known[0].HasGPUs()
	}
	settings, _ := f.config.Sensor()
	h.replay = cmp.Or(options.Replay, f.config.Replay)
	timeouts := driver.Timeouts(settings.Timeouts())
	h.snapshot = source.Once(h.replay, driver.Options{Timeouts: timeouts, Residents: settings.Residents})
	f.readHostState(host, openError, expectsCards, "")
}

// readHostState completes f.here, which has its name and snapshot. triedIn is as for readConfinement.
func (f *facts) readHostState(host state.Host, openError error, expectsCards bool, triedIn confine.Group) {
	h := &f.here
	var viewError, observedError error
	h.view, viewError = host.View(h.snapshot, h.replay != "")
	h.hasNoCards = !h.view.HasNone && driver.Absent(h.snapshot) && !expectsCards
	if h.view.HasNone || h.hasNoCards {
		return
	}
	h.roomError = host.CheckRoom()
	if openError == nil {
		h.handsOutCards, h.overdueUsage = host.HookRanLately() && !h.view.MIGLeftAlone, host.OverdueUsage()
		if h.overdueUsage > 0 {
			for _, tally := range host.PendingUsage() {
				h.awaitedLogs = text.Distinct(h.awaitedLogs, []string{tally.Log})
			}
		}
		if log, err := kernellog.Open(); err == nil {
			log.Close()
		} else if os.Geteuid() == 0 && h.replay == "" {
			h.kernelLogError = err
		}
		h.observed, observedError = host.ObservedSummary()
		for _, running := range host.Observations() {
			h.observed = h.observed.With(running)
		}
		h.observedFile = host.ObservedFile()
		if !h.view.MIGLeftAlone {
			h.confinement = f.readConfinement(host, h.name, triedIn)
		}
	} else if errors.Is(openError, state.ErrNotAnnounced) {
		openError = nil
	}
	h.stateError = errors.Join(openError, viewError, observedError)
}
