package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// launchHere returns the command for a script on a host with so many cards, outside any job.
func launchHere(t *testing.T, cards int, script string) *exec.Cmd {
	command := newMachine(t, cards).command("launch", "--label", "bash", "-c", script)
	command.Dir, command.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setpgid: true}
	return command
}

func TestLaunchKeepsLinesWhole(t *testing.T) {
	t.Parallel()
	command := launchHere(t, 3, `for i in {1..200}; do printf %9000s | tr ' ' $RANK; echo; done >&$((RANK % 2 + 1))`)
	output, err := command.CombinedOutput()
	must(t, err)
	for rank := range 3 {
		line := fmt.Sprintf("%d: %s\n", rank, strings.Repeat(fmt.Sprint(rank), 9000))
		wantEqual(t, strings.Count(string(output), line), 200)
	}
}

func TestLaunchEndsAllRanksForOneThatFails(t *testing.T) {
	t.Parallel()
	command := launchHere(t, 2, `if [ $RANK = 0 ]; then trap '' TERM; setsid sleep 600 & echo $! >pid; wait; fi
		until [ -s pid ]; do sleep 0.05; done; printf last; kill -KILL $$`)
	output, _ := command.CombinedOutput()
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	wantEqual(t, string(output),
		"1: last\ngpusensor: rank 1 failed first, on "+host+" with GPU 1: it was killed by SIGKILL\n")
	wantEqual(t, command.ProcessState.ExitCode(), 137)
	if _, err := os.Stat("/proc/" + strings.TrimSpace(readFile(t, command.Dir, "pid"))); err == nil {
		t.Error("a process of rank 0 is left")
	}
}

// Rank 1 dies of the signal, and rank 0 takes longer to save than it would be given after any other failure.
func TestLaunchLetsRanksSaveAfterANotice(t *testing.T) {
	t.Parallel()
	for name, sign := range map[string]int{"to launch": 1, "to its process group": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command := launchHere(t, 2, `[ $RANK = 1 ] || trap 'n=$((n + 1))' USR2; echo ready
				until [ $n ]; do sleep 0.05 & wait $!; done 2>/dev/null; sleep 2; echo saved $n`)
			pipe, err := command.StdoutPipe()
			must(t, err)
			must(t, command.Start())
			output := bufio.NewReader(pipe)
			for range 2 {
				_, err := output.ReadString('\n')
				must(t, err)
			}
			must(t, syscall.Kill(sign*command.Process.Pid, syscall.SIGUSR2))
			rest, _ := io.ReadAll(output)
			wantEqual(t, string(rest), "0: saved 1\n")
			_ = command.Wait()
			wantEqual(t, command.ProcessState.ExitCode(), 128+int(syscall.SIGUSR2))
		})
	}
}

func TestLaunchFailsIfItsOutputIsLost(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	command, said := launchHere(t, 1, "echo result"), new(strings.Builder)
	command.Stdout, command.Stderr = full, said
	_, _ = command.Run(), full.Close()
	wantEqual(t, command.ProcessState.ExitCode(), 1)
	wantText(t, said.String(), "the ranks' output is lost", "no space left")
}

func TestLaunchOutlastsAHangupUnderNohup(t *testing.T) {
	t.Parallel()
	command := launchHere(t, 1, "kill -HUP 0; sleep 0.2; echo alive")
	command.Path, command.Args = "/usr/bin/nohup", append([]string{"nohup"}, command.Args...)
	output, err := command.Output()
	must(t, err)
	wantEqual(t, string(output), "0: alive\n")
}
