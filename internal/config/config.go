// Package config reads the YAML configuration.
//
// One file serves a whole cluster, so each section is checked only by the commands that use it.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"gpusensor/internal/sys/yamlfile"
)

// Candidates lists the files that make up the configuration: the explicit one, or else the host's and
// then the one in the cell's common directory, whose keys the host's overrides.
func Candidates(explicit string, commonDir string) []string {
	if explicit != "" {
		return []string{explicit}
	}
	return []string{"/etc/gpusensor/config.yaml", filepath.Join(commonDir, "gpusensor.yaml")}
}

// Config is a configuration whose top level has been checked. A section is decoded when it is
// asked for, and a missing one gives the defaults.
type Config struct {
	// Replay is a recorded host to read instead of the driver.
	Replay string
	// Consumable is the name of the complex that counts GPUs.
	Consumable string
	File       *yamlfile.File
}

// DefaultConsumable is the name of the complex that counts GPUs, unless the file gives another.
const DefaultConsumable = "gpu"

// Default is the configuration of a host that has no file.
func Default() Config {
	empty, _ := yamlfile.Parse("", nil)
	return Config{Consumable: DefaultConsumable, File: empty}
}

// Load reads those of the Candidates that exist. A missing explicit file is an error.
// With an error it returns the defaults.
func Load(explicit string, commonDir string) (Config, error) {
	return loadLayers(Candidates(explicit, commonDir), explicit != "")
}

func loadLayers(paths []string, mustExist bool) (Config, error) {
	var all *yamlfile.File
	for _, path := range paths {
		if _, err := os.Lstat(path); !mustExist && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		file, err := yamlfile.Read(path)
		if err != nil {
			return Default(), err
		}
		if all != nil {
			file = all.Over(file)
		}
		all = file
	}
	if all == nil {
		return Default(), nil
	}
	return fromFile(all)
}

// The length is checked apart: a count in the pattern would slow the start of every hook.
var complexName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]*$`)

func fromFile(file *yamlfile.File) (Config, error) {
	top := struct {
		Version    yamlfile.Skipped `yaml:"version"`
		Replay     string           `yaml:"replay"`
		Consumable string           `yaml:"consumable"`
		Sensor     yamlfile.Skipped `yaml:"sensor"`
		Jobs       yamlfile.Skipped `yaml:"jobs"`
		Usage      yamlfile.Skipped `yaml:"usage"`
		Policy     yamlfile.Skipped `yaml:"policy"`
		Doctor     yamlfile.Skipped `yaml:"doctor"`
		Events     yamlfile.Skipped `yaml:"events"`
	}{Consumable: DefaultConsumable}
	if err := yamlfile.Decode(file, &top); err != nil {
		return Default(), err
	}
	if !complexName.MatchString(top.Consumable) || len(top.Consumable) > 100 {
		return Default(), file.Errorf([]string{"consumable"},
			"consumable: %.60q is not a name for a complex, such as gpu", top.Consumable)
	}
	if top.Replay != "" && !filepath.IsAbs(top.Replay) {
		top.Replay = filepath.Join(filepath.Dir(file.PathOf("replay")), top.Replay)
	}
	return Config{Replay: top.Replay, Consumable: top.Consumable, File: file}, nil
}

// Duration is a positive length of time with a unit.
type Duration struct{ time.Duration }

// UnmarshalText reads a duration such as 20s.
func (d *Duration) UnmarshalText(text []byte) error {
	var err error
	d.Duration, err = time.ParseDuration(string(text))
	if err != nil || d.Duration <= 0 || d.Duration > 24*time.Hour {
		return fmt.Errorf("%.60q is not a time of up to 24h with a unit, such as 20s or 2m", text)
	}
	return nil
}
