package config

import (
	"cmp"
	"time"

	"gpusensor/internal/driver"
	"gpusensor/internal/yamlfile"
	"gpusensor/sensor"
)

// Sensor is the section on reading the driver and reporting.
type Sensor struct {
	Timeout      Duration `yaml:"timeout"`
	StartTimeout Duration `yaml:"start_timeout"`
	Classic      bool     `yaml:"classic"`
	Live         bool     `yaml:"live"`
	HardwareXIDs []int    `yaml:"hardware_xids"`
}

// Sensor returns the section, or the defaults and an error.
func (c Config) Sensor() (Sensor, error) {
	return section(c, "sensor", Sensor{
		Timeout: Duration{20 * time.Second}, Classic: true, Live: true,
		// Those on which NVIDIA's DCGM fails a GPU.
		HardwareXIDs: []int{48, 64, 74, 79, 95, 119, 120, 140},
	})
}

func section[Section any](c Config, key string, defaults Section) (Section, error) {
	values := defaults
	if err := yamlfile.Decode(c.File, &values, key); err != nil {
		return defaults, err
	}
	return values, nil
}

// Attributes says which attributes are reported.
func (s Sensor) Attributes() sensor.Options {
	return sensor.Options{NoClassic: !s.Classic, NoLive: !s.Live}
}

// Driver says how the driver is read.
func (s Sensor) Driver() driver.Options {
	return driver.Options{
		Timeout:      s.Timeout.Duration,
		StartTimeout: cmp.Or(s.StartTimeout.Duration, 5*s.Timeout.Duration),
	}
}
