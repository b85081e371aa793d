package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// startChild returns a process that runs until the test ends or stop is called.
func startChild(t *testing.T, env ...string) (child Process, stop func()) {
	t.Helper()
	command := exec.Command("cat")
	command.Env = env
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	stop = func() { _, _ = input.Close(), command.Wait() }
	t.Cleanup(stop)
	// Once it echoes, the kernel has finished setting it up.
	_, _ = io.WriteString(input, "\n")
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	child, alive := Read(command.Process.Pid)
	if !alive {
		t.Fatal("the child is not found")
	}
	return child, stop
}

func TestProcessIsSeenUntilItEnds(t *testing.T) {
	child, stop := startChild(t)
	if child.Name != "cat" || child.Parent != os.Getpid() || child.RealUID != os.Getuid() {
		t.Errorf("got %+v", child)
	}
	if !child.Lives() || All()[child.PID].Name != "cat" {
		t.Error("a running process is not seen")
	}
	if own := Self().Started(); own == 0 || child.Started() < own {
		t.Errorf("the parent started at %d and its child at %d", own, child.Started())
	}
	stop()
	if _, alive := Read(child.PID); alive || child.Lives() || child.Started() != 0 {
		t.Error("a process that has ended is still seen")
	}
}

func TestVariablesOfAnEnvironmentOverOneMiB(t *testing.T) {
	var env []string
	for i := range 11 {
		env = append(env, fmt.Sprintf("LARGE%d=%s", i, strings.Repeat("x", 100_000)))
	}
	child, _ := startChild(t, append(env, "LOCAL_RANK=3", "EMPTY=")...)
	for name, want := range map[string]string{"LOCAL_RANK": `"3" true`, "EMPTY": `"" true`, "RANK": `"" false`} {
		value, set := child.LookupVariable(name)
		if got := fmt.Sprintf("%q %v", value, set); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
