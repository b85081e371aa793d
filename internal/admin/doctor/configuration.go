package doctor

import (
	"errors"
	"slices"
	"strconv"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
)

var configurationChecks = family{section: "configuration", applies: always, checks: []check{
	{"configuration-broken", Problem, func(f *facts) []Finding {
		return failures("edit it, then: gpusensor check-config", append(f.configErrors, f.configLoadError)...)
	}},
	{"replaying", Note, func(f *facts) []Finding {
		return when(f.here.replay != "", noRemedy, "the recorded host %s stands in for the driver", f.here.replay)
	}},
	{"site-file-damaged", Problem, func(f *facts) []Finding {
		return when(f.SiteError != nil, f.siteFileRemedy(), "%v", f.SiteError)
	}},
	{"record-damaged", Problem, func(f *facts) []Finding {
		remedy := "restore it from a backup; or remove it, and uninstall will then keep what it cannot be sure of: " +
			removeFile(plan.RecordPath(f.CommonDir))
		return when(f.RecordError != nil, remedy, "%v", f.RecordError)
	}},
	{"intent-damaged", Problem, func(f *facts) []Finding {
		remedy := "remove it, and give the next setup any --path, --ignore and --devices again: " +
			removeFile(plan.IntentPath(f.CommonDir))
		return when(f.IntentError != nil, remedy, "%v", f.IntentError)
	}},
}}

func (f *facts) siteFileRemedy() string {
	return "remove it, and run " + f.setupWith("") + " with the --count that it had"
}

var clusterChecks = family{section: "cluster", applies: func(f *facts) bool { return !f.hasCluster() }, checks: []check{
	{"cluster-not-checked", Note, func(f *facts) []Finding {
		return when(errors.Is(f.clusterError, cell.ErrDenied), "run gpusensor doctor on an admin host too",
			"not checked, since this is not an admin host")
	}},
	{"cluster-unreadable", Problem, func(f *facts) []Finding {
		if errors.Is(f.clusterError, cell.ErrDenied) {
			return nil
		}
		return failures("check that qconf -sc works", f.clusterError)
	}},
}}

// ConfigErrors checks every section of a configuration.
func ConfigErrors(loaded config.Config) (found []error) {
	if loaded.Replay != "" {
		if _, err := source.ReadRecording(loaded.Replay); err != nil {
			found = append(found, loaded.File.Errorf([]string{"replay"}, "replay: %v", err))
		}
	}
	_, sensorError := loaded.Sensor()
	_, jobsError := loaded.Jobs()
	_, usageError := loaded.Usage()
	_, eventsError := loaded.Events()
	_, policyError := policy.Read(loaded)
	found = append(found, sensorError, jobsError, usageError, eventsError, policyError, checkSilence(loaded))
	return slices.DeleteFunc(found, func(err error) bool { return err == nil })
}

// checkSilence fails for a name that would silence nothing.
func checkSilence(loaded config.Config) error {
	settings, err := loaded.Doctor()
	for i, name := range settings.Silence {
		isNote := func(c check) bool { return c.name == name && c.severity == Note }
		if !slices.ContainsFunc(families, func(f family) bool { return slices.ContainsFunc(f.checks, isNote) }) {
			key := []string{"doctor", "silence", strconv.Itoa(i)}
			err = loaded.File.Errorf(key, "doctor.silence: no note is called %.60q", name)
			return hint.With(err, "gpusensor doctor --json shows the names; a problem cannot be silenced")
		}
	}
	return err
}
