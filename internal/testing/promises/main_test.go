package promises

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/cli"
)

const release = "testdata/f100df0"

// TestMain makes the test program act as gpusensor when it is started under that name.
func TestMain(m *testing.M) {
	if os.Args[0] == "gpusensor" {
		os.Exit(cli.Run(os.Args, "test"))
	}
	m.Run()
}

type result struct {
	stdout, stderr string
	status         int
}

// gpusensor runs today's program in the directory of the stored files. Its input is one
// request for a load report.
func gpusensor(t *testing.T, args ...string) result {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	var stdout, stderr bytes.Buffer
	command := exec.Cmd{
		Path: self, Args: append([]string{"gpusensor"}, args...), Dir: stored("."),
		Env:   []string{"HOST=node01", "PATH=" + fakeCell(t) + ":/usr/bin:/bin"},
		Stdin: strings.NewReader("\n"), Stdout: &stdout, Stderr: &stderr,
	}
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// fakeCell returns the directory of the scripts that stand in for Grid Engine's programs.
func fakeCell(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs("testdata/cell")
	must(t, err)
	return dir
}

func stored(name string) string  { return filepath.Join(release, "stored", name) }
func printed(name string) string { return filepath.Join(release, "printed", name) }

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
