package config

import (
	"cmp"
	"time"

	"gpusensor/internal/sys/yamlfile"
)

// Sensor is the section on reading the driver and reporting.
type Sensor struct {
	Timeout      Duration `yaml:"timeout"`
	StartTimeout Duration `yaml:"start_timeout"`
	Classic      bool     `yaml:"classic"`
	Live         bool     `yaml:"live"`
	HardwareXIDs []int    `yaml:"hardware_xids"`
	Residents    []string `yaml:"residents"`
}

// Sensor returns the section, or the defaults and an error.
func (c Config) Sensor() (Sensor, error) {
	return section(c, "sensor", Sensor{
		Timeout: Duration{20 * time.Second}, Classic: true, Live: true,
		// The XIDs for which NVIDIA's DCGM marks a GPU as failed, or NVIDIA's catalogue demands a reset.
		HardwareXIDs: []int{46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158},
	})
}

// section decodes one top-level key over its defaults.
func section[Section any](c Config, key string, defaults Section) (Section, error) {
	values := defaults
	if err := yamlfile.Decode(c.File, &values, key); err != nil {
		return defaults, err
	}
	return values, nil
}

// Groups has the fields of sensor.Options, so that a caller can convert it.
type Groups struct{ NoClassic, NoLive bool }

// Groups says which attributes are left out.
func (s Sensor) Groups() Groups { return Groups{NoClassic: !s.Classic, NoLive: !s.Live} }

// Timeouts has the fields of driver.Timeouts, so that a caller can convert it.
type Timeouts struct{ Read, Start time.Duration }

// Timeouts says how long the driver may take.
func (s Sensor) Timeouts() Timeouts {
	return Timeouts{Read: s.Timeout.Duration, Start: cmp.Or(s.StartTimeout.Duration, 5*s.Timeout.Duration)}
}
