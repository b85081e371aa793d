package promises

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/hardware/source"
)

func TestCommandsAndFlagsAreStillAccepted(t *testing.T) {
	t.Parallel()
	for _, line := range linesOf(readFile(t, release+"/flags.txt")) {
		// With --help ahead of them, the flags are parsed and the command does nothing.
		args := strings.Fields(line)
		switch {
		case strings.HasPrefix(line, "-"):
			args = slices.Insert(args, 0, "--help")
		case len(args) == 1:
			args = slices.Insert(args, 0, "help")
		default:
			args = slices.Insert(args, 1, "--help")
		}
		if got := gpusensor(t, args...); got.status != 0 {
			t.Errorf("gpusensor %s: %s", line, got.stderr)
		}
	}
}

// This covers the attributes and their complexes, the metrics and each --json.
func TestCommandsPrintWhatTheyDid(t *testing.T) {
	t.Parallel()
	for _, line := range linesOf(readFile(t, release+"/commands.txt")) {
		words := strings.Fields(line)
		name, wantStatus, args := words[0], words[1], words[2:]
		t.Run(name, func(t *testing.T) {
			got := gpusensor(t, args...)
			if strconv.Itoa(got.status) != wantStatus {
				t.Fatalf("exit status %d, want %s: %s", got.status, wantStatus, got.stderr)
			}
			wantPrinted(t, name, got.stdout)
		})
	}
}

// The commands find grants and drains through /run, so this calls what they call.
func TestHeldAndDrainedCardsShowAsTheyDid(t *testing.T) {
	t.Parallel()
	recording, err := source.ReadRecording(stored("host.yaml"))
	must(t, err)
	view, err := status.OfHost("node01", recording.Snapshot, storedHost(t), true)
	must(t, err)
	asJSON, err := json.Marshal(view)
	must(t, err)
	wantPrinted(t, "status-held.json", string(asJSON))
	wantPrinted(t, "metrics-held.txt", view.Metrics())
}

func TestJobsGetTheVariablesThatTheyDid(t *testing.T) {
	t.Parallel()
	held := storedGrant(t, storedHost(t))
	var today strings.Builder
	for _, byUUID := range []bool{true, false} {
		held.ByUUID = byUUID
		for _, confined := range []bool{true, false} {
			for _, variable := range held.Variables(confined) {
				fmt.Fprintf(&today, "by_uuid %v, confined %v: %s\n", byUUID, confined, variable)
			}
		}
	}
	wantPrinted(t, "variables.txt", today.String())
}

func TestGoProgramCompilesWithoutCgoAndPrintsWhatItDid(t *testing.T) {
	t.Parallel()
	var stderr strings.Builder
	run := exec.Command("go", "run", "./"+release+"/program", fakeCell(t))
	run.Env, run.Stderr = append(os.Environ(), "CGO_ENABLED=0"), &stderr
	output, err := run.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	wantPrinted(t, "program.txt", string(output))
}
