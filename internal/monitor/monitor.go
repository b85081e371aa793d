// Package monitor is the running sensor: it follows the configuration, reads the GPUs and
// says what to report.
package monitor

import (
	"cmp"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/cell"
	"gpusensor/internal/config"
	"gpusensor/internal/driver"
	"gpusensor/internal/source"
	"gpusensor/internal/syslog"
	"gpusensor/sensor"
)

// Monitor makes the reports of one sensor process. It must be closed.
type Monitor struct {
	replay  string
	watcher *config.Watcher
	// After a broken edit, config and settings stay those of the last good one.
	config      config.Config
	settings    config.Sensor
	configError error

	source  source.Source
	service *service
	logged  gpu.Fault
}

// New returns a Monitor. configPath and replay, unless empty, override the usual ones.
func New(configPath, replay string, env cell.Env) *Monitor {
	m := &Monitor{replay: replay, watcher: config.Watch(configPath, env), service: newService(env)}
	m.settings, _ = config.Default().Sensor()
	return m
}

// Close ends the driver's helper.
func (m *Monitor) Close() {
	m.service.close()
	m.source.Close()
}

// Report reads the GPUs.
func (m *Monitor) Report() sensor.Report {
	m.followConfig()
	m.service.announce()
	m.service.sweep()
	report := sensor.Report{Snapshot: m.source.Read(), Options: m.settings.Attributes()}
	if m.source.Replay == "" {
		m.service.noteXIDs(report.Snapshot.Devices)
	}
	m.service.sample(report.Snapshot.Devices)
	release, stateError := m.service.complete(&report, m.config.Consumable)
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

func (m *Monitor) followConfig() {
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
	}
	m.configError = err
	m.source.Replay, m.source.Options = cmp.Or(m.replay, m.config.Replay), m.settings.Driver()
}
