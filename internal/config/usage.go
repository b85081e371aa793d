package config

import "path/filepath"

// LogDir has the usage log, unless the configuration names another.
const LogDir = "/var/log/gpusensor"

// Usage is the section on usage records.
type Usage struct {
	// Log is the path of the usage log, or empty for no log.
	Log string `yaml:"log"`
	// Summary prints a line into the job's output.
	Summary bool `yaml:"summary"`
}

// Usage returns the section, or the defaults and an error.
func (c Config) Usage() (Usage, error) {
	defaults := Usage{Log: LogDir + "/usage.jsonl"}
	u, err := section(c, "usage", defaults)
	if u.Log == "none" {
		u.Log = ""
	} else if !filepath.IsAbs(u.Log) {
		return defaults,
			c.File.Errorf([]string{"usage", "log"}, "usage.log: expected an absolute path or none, not %.60q", u.Log)
	}
	return u, err
}
