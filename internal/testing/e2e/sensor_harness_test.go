package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// machine is a host without Grid Engine: a stand-in driver and a configuration.
type machine struct {
	t    testing.TB
	dir  string
	gpus *testdriver.Host
}

func newMachine(t testing.TB, cards int, driverFlags ...string) *machine {
	t.Helper()
	m := &machine{t: t, dir: t.TempDir()}
	testdriver.Build(t, m.dir, driverFlags...)
	m.gpus = testdriver.Create(t, filepath.Join(m.dir, "standin"))
	m.gpus.Fill(cards, testdriver.H100)
	m.configure("")
	return m
}

func (m *machine) configure(content string) {
	must(m.t, os.WriteFile(filepath.Join(m.dir, "new"), []byte(content), 0o644))
	must(m.t, os.Rename(filepath.Join(m.dir, "new"), filepath.Join(m.dir, "config.yaml")))
}

func (m *machine) env() []string {
	return []string{
		"HOST=node",
		"LD_LIBRARY_PATH=" + m.dir,
		"STANDIN_NVML=" + filepath.Join(m.dir, "standin"),
		"PATH=" + os.Getenv("PATH"),
	}
}

func (m *machine) command(args ...string) *exec.Cmd {
	command := exec.Command(program, append([]string{"--config", filepath.Join(m.dir, "config.yaml")}, args...)...)
	command.Env = m.env()
	return command
}

// runningSensor talks to a sensor as execd does.
type runningSensor struct {
	t        testing.TB
	pid      int
	requests io.WriteCloser
	reports  *bufio.Scanner
}

func startSensor(t testing.TB, command *exec.Cmd) *runningSensor {
	t.Helper()
	requests, err := command.StdinPipe()
	must(t, err)
	reports, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() {
		_, _ = io.WriteString(requests, "quit\n")
		if err := command.Wait(); err != nil {
			t.Errorf("the sensor ended with %v", err)
		}
	})
	return &runningSensor{t, command.Process.Pid, requests, bufio.NewScanner(reports)}
}

func (m *machine) startSensor() *runningSensor { return startSensor(m.t, m.command()) }

// next asks for a report and passes on each line of it.
func (s *runningSensor) next(each func(line []byte)) {
	_, err := io.WriteString(s.requests, "\n")
	must(s.t, err)
	if !s.reports.Scan() || s.reports.Text() != "begin" {
		s.t.Fatalf("a report starts with %q", s.reports.Text())
	}
	for s.reports.Scan() {
		if string(s.reports.Bytes()) == "end" {
			return
		}
		each(s.reports.Bytes())
	}
	s.t.Fatal("a report has no end")
}

// report holds load values by name.
type report map[string]string

var reportLine = regexp.MustCompile(`^node:([\w.]+):([!-~]{1,999})$`)

func (s *runningSensor) report() report {
	s.t.Helper()
	values := report{}
	s.next(func(line []byte) {
		fields := reportLine.FindStringSubmatch(string(line))
		if fields == nil || values[fields[1]] != "" {
			s.t.Fatalf("malformed or repeated line %q", line)
		}
		values[fields[1]] = fields[2]
	})
	return values
}

// want checks a fresh report against "name=value" items; an empty value must be absent.
func (s *runningSensor) want(items ...string) report {
	s.t.Helper()
	values := s.report()
	for _, item := range items {
		if name, value, _ := strings.Cut(item, "="); values["cuda."+name] != value {
			s.t.Errorf("cuda.%s is %q, want %q", name, values["cuda."+name], value)
		}
	}
	return values
}

func (s *runningSensor) awaitRecovery() {
	s.t.Helper()
	testcell.Eventually(s.t, "a report without error", func() bool { return s.report()["cuda.error"] == "0" })
}

func (s *runningSensor) helpers() []int {
	output, _ := exec.Command("pgrep", "-P", fmt.Sprint(s.pid)).Output()
	var pids []int
	for _, word := range strings.Fields(string(output)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}
