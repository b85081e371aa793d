package spool

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFailedByItself(t *testing.T) {
	const ordinary = "[0:5]: now sending signal KILL to pid -517\n"
	for name, c := range map[string]struct {
		usage, trace string
		want         bool
	}{
		"an error":            {"exit_status=1\n", ordinary, true},
		"an abort":            {"wait_status=6\nexit_status=134\n", ordinary, true},
		"after a suspension":  {"exit_status=1\n", "[0:5]: queued signal STOP\n[0:5]: queued signal CONT\n", true},
		"success":             {"exit_status=0\n", ordinary, false},
		"never started":       {"", ordinary, false},
		"its own requeue":     {"exit_status=99\n", ordinary, false},
		"its own error state": {"exit_status=100\n", ordinary, false},
		"killed":              {"exit_status=137\n", ordinary, false},
		"h_fsize":             {"exit_status=153\n", ordinary, false},
		"s_cpu":               {"exit_status=152\n", ordinary, false},
		"a caught s_rt":       {"exit_status=1\n", "[0:5]: queued signal USR1\n" + ordinary, false},
	} {
		task := Task{Dir: t.TempDir()}
		for file, content := range map[string]string{"usage": c.usage, "trace": c.trace} {
			if err := os.WriteFile(filepath.Join(task.Dir, file), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got := task.FailedByItself(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
