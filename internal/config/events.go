package config

import "path/filepath"

// Events is the section on what tend tells.
type Events struct {
	// Command, unless empty, gets each message as JSON in place of mail.
	Command string `yaml:"command"`
}

// Events returns the section, or the defaults and an error.
func (c Config) Events() (Events, error) {
	events, err := section(c, "events", Events{})
	if err == nil && events.Command != "" && !filepath.IsAbs(events.Command) {
		return Events{}, c.File.Errorf([]string{"events", "command"},
			"events.command: expected the absolute path of a program, not %.80q", events.Command)
	}
	return events, err
}
