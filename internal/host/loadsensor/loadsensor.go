// Package loadsensor is the running sensor: it follows the configuration, reads the GPUs and
// says what to report.
package loadsensor

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/sys/syslog"
	"gpusensor/sensor"
)

// Sensor makes the reports of one sensor process. It must be closed.
type Sensor struct {
	replay  string
	watcher *config.Watcher
	// After a broken edit, config, settings and jobs stay those of the last good one.
	config      config.Config
	settings    config.Sensor
	jobs        *jobSettings
	configError error
	// launcher is where gpusensor-hook would be.
	launcher string

	source  source.Source
	service *service
	// logged and inventoryFailure are what syslog was last told.
	logged           gpu.Fault
	inventoryFailure string
}

// jobSettings are those that the inventory keeps for hooks that find the configuration broken.
type jobSettings struct {
	consumable      string
	confineRequired bool
}

// Options say where the sensor finds things.
type Options struct {
	// Config and Replay, unless empty, override the usual configuration and its replay.
	Config, Replay string
	// RunDir is state.RunDir on a real host.
	RunDir string
	// Spool is set for the sensor that execd runs, the only one that writes the host's state.
	Spool spool.Dir
	Env   cell.Env
}

// New returns a Sensor.
func New(options Options) *Sensor {
	m := &Sensor{replay: options.Replay, watcher: config.Watch(options.Config, options.Env.CommonDir()), service: newService(options)}
	m.settings, _ = config.Default().Sensor()
	program, _ := os.Executable()
	m.launcher = filepath.Join(filepath.Dir(program), cluster.HookName)
	return m
}

// Close ends the driver's helper.
func (m *Sensor) Close() {
	m.service.close()
	m.source.Close()
}

// Report reads the GPUs.
func (m *Sensor) Report() sensor.Report {
	m.followConfig()
	announceError := m.service.announce()
	m.service.sweep()
	report := sensor.Report{Snapshot: m.source.Read(), Options: sensor.Options(m.settings.Groups()), Launcher: unix.Access(m.launcher, unix.X_OK) == nil}
	if err := m.service.updateInventory(report.Snapshot, m.jobs); err != nil && err.Error() != m.inventoryFailure {
		m.inventoryFailure = err.Error()
		syslog.Printf("cannot save the inventory: %v", err)
	}
	if m.source.StartTook >= driver.SlowStart {
		report.SlowStart = m.source.StartTook
	}
	var xidError error
	if m.source.Replay == "" {
		xidError = m.service.noteXIDs(m.source.TakeRaised(), m.settings.HardwareXIDs)
	}
	m.service.sample(report.Snapshot.Devices)
	release, stateError := m.service.complete(&report, cmp.Or(m.config.Consumable, m.service.inventory.Consumable, config.DefaultConsumable), cmp.Or(announceError, xidError))
	if release {
		m.source.Release()
	}
	if err := cmp.Or(m.configError, stateError); err != nil {
		fault := &report.Snapshot.Fault
		fault.Code, fault.Text = cmp.Or(fault.Code, driver.CodeBadInput), strings.TrimSuffix(err.Error()+"; "+fault.Text, "; ")
	}
	if fault := report.Snapshot.Fault; fault != m.logged {
		syslog.Printf("%s", cmp.Or(fault.Text, "the GPUs are reported without error again"))
		m.logged = fault
	}
	return report
}

func (m *Sensor) followConfig() {
	if !m.watcher.Changed() && m.configError == nil {
		return
	}
	loaded, err := m.watcher.Load()
	if err == nil {
		m.config = loaded
		var settings config.Sensor
		if settings, err = loaded.Sensor(); err == nil {
			m.settings = settings
		}
		if jobs, err := loaded.Jobs(); err == nil {
			m.jobs = &jobSettings{loaded.Consumable, jobs.Confine == config.ConfineOrRefuse}
		}
	}
	m.configError = err
	m.source.Replay, m.source.Options = cmp.Or(m.replay, m.config.Replay), driver.Options{Timeouts: driver.Timeouts(m.settings.Timeouts())}
}
