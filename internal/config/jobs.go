package config

import (
	"fmt"
	"strings"
	"time"
)

// Jobs is the section on the job hooks.
type Jobs struct {
	Confine        Confinement    `yaml:"confine"`
	VisibleDevices VisibleDevices `yaml:"visible_devices"`
	// BindCPUs binds a job to the CPUs near its GPUs.
	BindCPUs bool `yaml:"bind_cpus"`
	// Wait is how long a job waits for a GPU that is just being released.
	Wait Duration `yaml:"wait"`
	// GiveUpAfter is how long a job may be requeued by one host before it goes into error.
	GiveUpAfter Duration  `yaml:"give_up_after"`
	OverShare   OverShare `yaml:"over_share"`
}

// Jobs returns the section, or the defaults and an error.
func (c Config) Jobs() (Jobs, error) {
	return section(c, "jobs", Jobs{
		Wait: Duration{5 * time.Second}, GiveUpAfter: Duration{10 * time.Minute},
		OverShare: OverShare{End: true},
	})
}

// Confinement says whether jobs are put in a device cgroup.
type Confinement int

// The values of "confine": none given, true, false and required.
const (
	// ConfineAsSetUp is ConfineOrRefuse where setup has checked that jobs can be confined.
	ConfineAsSetUp Confinement = iota
	ConfineIfPossible
	ConfineNever
	ConfineOrRefuse
)

// IsWaived reports whether the site has chosen to run jobs that cannot be confined.
func (c Confinement) IsWaived() bool { return c == ConfineIfPossible || c == ConfineNever }

// UnmarshalText takes YAML's words for true and false, and "required".
func (c *Confinement) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true", "yes", "on":
		*c = ConfineIfPossible
	case "false", "no", "off":
		*c = ConfineNever
	case "required":
		*c = ConfineOrRefuse
	default:
		return fmt.Errorf("expected true, false or required, not %.60q", text)
	}
	return nil
}

// VisibleDevices says how CUDA_VISIBLE_DEVICES names the GPUs.
type VisibleDevices struct{ ByUUID bool }

// UnmarshalText takes "index" and "uuid".
func (v *VisibleDevices) UnmarshalText(text []byte) error {
	v.ByUUID = strings.EqualFold(string(text), "uuid")
	if !v.ByUUID && !strings.EqualFold(string(text), "index") {
		return fmt.Errorf("expected index or uuid, not %.60q", text)
	}
	return nil
}

// OverShare says what happens to a job that uses more of a card's memory than its share.
type OverShare struct{ End bool }

// UnmarshalText takes "warn" and "end".
func (o *OverShare) UnmarshalText(text []byte) error {
	o.End = strings.EqualFold(string(text), "end")
	if !o.End && !strings.EqualFold(string(text), "warn") {
		return fmt.Errorf("expected warn or end, not %.60q", text)
	}
	return nil
}
