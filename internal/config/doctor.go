package config

// Doctor is the section on doctor's report.
type Doctor struct {
	// Silence names the notes to leave out.
	Silence []string `yaml:"silence"`
}

// Doctor returns the section, or the defaults and an error.
func (c Config) Doctor() (Doctor, error) { return section(c, "doctor", Doctor{}) }
