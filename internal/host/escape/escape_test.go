package escape

import (
	"strings"
	"testing"
)

func TestCauses(t *testing.T) {
	for path, want := range map[string]string{
		"/user.slice/user-1000.slice/user@1000.service/user.slice/apptainer-4711.scope": "Apptainer",
		"/user.slice/user-1000.slice/session-8.scope":                                   "pam_systemd",
		"/user.slice/user-1000.slice/user@1000.service/app.slice/run-u3.scope":          "systemd-run --user",
		"/ocs.slice/ocs-jobs.slice/ocs.7.scope":                                         "systemd scope",
		"/system.slice/sgeexecd.service":                                                "Delegate=yes",
		"/sge/7.1":                                                                      "a script",
	} {
		if got := causeOf(path, true); !strings.Contains(got, want) {
			t.Errorf("%s: %s", path, got)
		}
	}
}
