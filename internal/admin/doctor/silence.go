package doctor

import (
	"slices"
	"strconv"

	"gpusensor/internal/config"
	"gpusensor/internal/hint"
)

// noteNames are those that a note can have.
var noteNames = []string{
	"apptainer-instances", "cards-drained", "cards-kept-back", "cards-stranded", "cluster-not-checked",
	"confinement-not-tried", "confinement-off", "copy-differs", "copy-enabled", "count-redefined",
	"environment-without-cards", "hooks-not-root", "host-not-checked", "inside-job", "jobs-without-count",
	"kernel-log-unreadable", "limits-cannot-be-lifted", "mig-left-alone", "models-hidden", "models-mixed",
	"no-cards", "observed", "observed-here", "policy-not-checked", "policy-not-installed", "policy-on-trial",
	"queue-closed", "quota-off", "replaying", "rule-misses-copy", "script-lacks-launcher", "script-sets-devices",
	"script-sets-devices-late", "setup-pending", "shares-only-watched", "site-file-differs", "slot-queue-missing",
	"unit-not-delegated", "usage-folder-unreadable", "usage-log-off", "usage-not-shared", "video-engines",
}

// checkSilence fails for a name that would silence nothing.
func checkSilence(loaded config.Config) error {
	settings, err := loaded.Doctor()
	for i, name := range settings.Silence {
		if !slices.Contains(noteNames, name) {
			err = loaded.File.Errorf([]string{"doctor", "silence", strconv.Itoa(i)}, "doctor.silence: no note is called %.60q", name)
			return hint.With(err, "gpusensor doctor --json shows the names; a problem cannot be silenced")
		}
	}
	return err
}
