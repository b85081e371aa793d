// Package loadsensor makes the load reports that sge_execd asks for. For each it reloads the
// configuration if that has changed, reads the GPUs, and counts those that are free. It also
// does the host's periodic work: cleaning up after jobs, sampling usage and draining faulty cards.
// Between reports it meters the held cards, and reads the GPUs for the hooks.
package loadsensor

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/host/meter"
)

// Sensor makes the reports of one sensor process. It must be closed.
type Sensor struct {
	// busy is held for a report, for a sample and for a hook's request.
	busy   sync.Mutex
	closed bool

	replay string
	files  *fileWatch
	// After a broken edit, config, settings and jobs stay those of the last good one.
	config      config.Config
	settings    config.Sensor
	jobs        jobSettings
	configError error
	siteFile    siteFile
	// loaded says that the files have been read once, and hung that they are being waited for.
	loaded, hung bool
	// takenConfig is the last reading of the configuration that has been dealt with.
	takenConfig *config.Config
	hasLauncher bool

	badJobSettings bool
	firstReports   firstReports

	source      source.Source
	keeper      *keeper
	metering    metering
	serving     serving
	examination examination
	// The errors that were logged last, so that each is logged once.
	loggedFault          gpu.Fault
	loggedInventoryError string
}

// jobSettings are the settings that the inventory keeps for hooks that find the configuration broken.
type jobSettings struct {
	consumable                                 string
	confineRequired, confineWaived, confineOff bool
}

// Options say where the sensor finds things.
type Options struct {
	// Config and Replay, unless empty, override the usual configuration and its replay.
	Config, Replay string
	// RunDir is state.RunDir on a real host.
	RunDir string
	// Spool is set for the sensor that execd runs, the only one that writes the host's state.
	Spool spool.Dir
	// Name is the host's in Grid Engine.
	Name string
	Env  cell.Env
	// Examine, if set, gives the findings that the sensor reports under execd.
	Examine Examiner
	// Logger, if set, gets the lines that would go to syslog.
	Logger func(line string)
}

// New returns a Sensor.
func New(options Options) *Sensor {
	s := &Sensor{replay: options.Replay, keeper: newKeeper(options)}
	s.files, s.examination.examine = watchFiles(options, s.keeper), options.Examine
	s.metering.meter = meter.Resume(s.keeper.host.Activity())
	s.config.File = config.Default().File // and no consumable, so that the inventory's counts
	s.settings, _ = s.config.Sensor()
	last := s.keeper.inventory
	s.jobs = jobSettings{last.Consumable, last.ConfineRequired, last.ConfineWaived, last.ConfineOff}
	s.configureSource()
	return s
}

// Close ends the driver's helper.
func (s *Sensor) Close() {
	s.busy.Lock()
	defer s.busy.Unlock()
	s.closed = true
	s.serving.close()
	s.keeper.close()
	s.source.Close()
}

// Report returns the next load report. Whatever goes wrong becomes the fault in that report.
func (s *Sensor) Report() attribute.Report {
	s.busy.Lock()
	defer s.busy.Unlock()
	s.reload()
	counting := s.site()
	announceError := s.keeper.announce()
	s.listen()
	s.keeper.sweep()
	s.keeper.watchRequeues()
	began := time.Now()
	report := s.readGPUs()
	asRead := report.Snapshot
	report.BadJobSettings, report.ToExecd = s.badJobSettings, s.keeper.underExecd
	report.First = report.ToExecd && s.firstReports.includes(time.Now())
	s.updateInventory(report.Snapshot, counting)
	var xidError error
	if s.source.Replay == "" {
		xidError = s.keeper.noteXIDs(s.source.TakeRaised(), s.settings.HardwareXIDs)
	}
	report.Ordered = s.keeper.obeyOrders()
	bookings, bookingsError := s.keeper.readBookings(report.Snapshot.Devices)
	activity := s.measure(bookings.Grants, bookingsError == nil, report.Snapshot.Devices)
	s.keeper.watchIdle(activity)
	s.keeper.watchTaskless(bookings, counting, s.config)
	report.UsageLag = s.keeper.keepUsage(&s.metering.meter, report.Snapshot.Devices, s.config, counting)

	stateError := s.keeper.stateError(bookingsError, cmp.Or(announceError, xidError))
	release := s.keeper.addBookings(&report, counting, bookings, activity, stateError == nil)
	report.Faulted = s.keeper.faultedJobs(bookings.Jobs, began)
	report.Confinement = s.keeper.confinement(s.jobs)
	report.ConfinesLogins = s.keeper.confinesLogins()
	report.Observed = s.keeper.observe(report.Snapshot, counting)
	if s.siteFile.err == nil {
		report.SiteDigest = counting.Digest
	}
	if s.serving.releasing = release; release {
		s.source.Release()
	}
	if err := cmp.Or(s.configError, s.siteFile.err, stateError); err != nil {
		report.Snapshot.Fault = withError(report.Snapshot.Fault, err)
	}
	s.logIfChanged(report.Snapshot.Fault)
	report.Findings = s.findings(&report, asRead)
	return report
}

func (s *Sensor) readGPUs() attribute.Report {
	report := attribute.Report{Groups: attribute.Groups(s.settings.Groups())}
	report.Snapshot = s.source.Read()
	report.Launcher = s.hasLauncher
	if s.source.StartTook >= driver.SlowStart {
		report.SlowStart = s.source.StartTook
	}
	return report
}

func (s *Sensor) updateInventory(snapshot gpu.Snapshot, counting site.Site) {
	if !s.loaded {
		return // it has the only settings that there are
	}
	err := s.keeper.updateInventory(snapshot, s.jobs, counting)
	if err != nil && err.Error() != s.loggedInventoryError {
		s.loggedInventoryError = err.Error()
		s.keeper.host.Logf("cannot save the inventory: %v", err)
	}
}

// withError puts an error of the sensor's own ahead of the driver's fault, if there is one.
func withError(fault gpu.Fault, err error) gpu.Fault {
	return gpu.Fault{
		Code: cmp.Or(fault.Code, driver.CodeBadInput),
		Text: strings.TrimSuffix(err.Error()+"; "+fault.Text, "; "),
	}
}

func (s *Sensor) logIfChanged(fault gpu.Fault) {
	if fault != s.loggedFault {
		s.keeper.host.Log(cmp.Or(fault.Text, "the GPUs are reported without error again"))
		s.loggedFault = fault
	}
}
