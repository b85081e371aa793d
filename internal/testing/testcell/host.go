package testcell

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/testing/testdriver"
)

// Host is a host of a cell, with its own /run, /dev, /var/log and /etc/gpusensor.
type Host struct {
	Name string
	// GPUs steers the host's stand-in driver. It starts without cards.
	GPUs *testdriver.Host

	cell *Cell
	// holder is the id, inside the cell, of a process in the host's namespaces.
	holder string
	// underSystemd says that holder is a systemd, with process ids and cgroups of its own.
	underSystemd bool
	user         string
	log          *systemLog
}

type systemLog struct {
	sync.Mutex
	text strings.Builder
}

func (h *Host) dir() string { return filepath.Join(h.cell.Dir, h.Name) }

func (h *Host) isolate() {
	h.cell.must(os.MkdirAll(filepath.Join(h.dir(), "etc"), 0o755))
	h.GPUs = testdriver.Create(h.cell.t, filepath.Join(h.dir(), "etc", "standin"))
	socket, err := net.ListenPacket("unixgram", filepath.Join(h.dir(), "log"))
	h.cell.must(err)
	h.cell.t.Cleanup(func() { _ = socket.Close() })
	h.log = &systemLog{}
	go func() {
		message := make([]byte, 1<<16)
		for n, _, err := socket.ReadFrom(message); err == nil; n, _, err = socket.ReadFrom(message) {
			h.log.Lock()
			h.log.text.WriteString(string(message[:n]) + "\n")
			h.log.Unlock()
		}
	}()
	h.Run(hostScript)
}

// Syslog returns what has been logged on the host.
func (h *Host) Syslog() string {
	h.log.Lock()
	defer h.log.Unlock()
	return h.log.text.String()
}

// StartExecd starts the host's execd, in the cell's cgroups.
func (h *Host) StartExecd() {
	h.cell.t.Helper()
	if h.cell.systemd != nil {
		h.Run("systemctl start " + ExecdUnit)
		return
	}
	h.StartExecdUnder("")
}

// StartExecdUnder starts it as the argument of a command, on a host without systemd.
func (h *Host) StartExecdUnder(command string) {
	h.cell.t.Helper()
	h.Run(h.cell.joinCgroups() + command + " sge_execd >/dev/null 2>&1 &")
}

// StopExecd has qmaster end the host's execd, and waits for that.
func (h *Host) StopExecd() {
	h.cell.t.Helper()
	execd := h.Run("cat $CELL/spool/" + h.Name + "/execd.pid")
	h.cell.Master.Run("qconf -ke " + h.Name)
	h.Await("! ps -o state= -p " + execd + " | grep -qv Z")
}

// Configure replaces the host's /etc/gpusensor/config.yaml.
func (h *Host) Configure(content string) {
	h.cell.t.Helper()
	path := filepath.Join(h.dir(), "etc", "config.yaml")
	h.cell.must(os.WriteFile(path+".new", []byte(content), 0o644))
	h.cell.must(os.Rename(path+".new", path))
}

// As returns the host as seen by another user than root.
func (h *Host) As(user string) *Host {
	other := *h
	other.user = user
	return &other
}

// Command returns one that runs a bash script, which stops at the first failure.
func (h *Host) Command(ctx context.Context, script string) *exec.Cmd {
	args := []string{"--target", strconv.Itoa(h.cell.init), "--pid", "--mount", "--net", "--uts"}
	if h.holder != "" {
		args = append(args, "nsenter", "--target", h.holder, "--mount", "--net", "--uts")
	}
	if h.underSystemd {
		args = append(args, "--pid", "--cgroup")
	}
	if h.user != "" {
		args = append(args, "setpriv", "--reuid", h.user, "--regid", h.user, "--init-groups",
			"env", "HOME="+h.cell.Dir+"/home/"+h.user)
	}
	args = append(args, "bash", "--norc", "-ec", `cd "$CELL/work"`+"\n"+script)
	command := exec.CommandContext(ctx, "nsenter", args...)
	command.Env, command.WaitDelay = h.cell.env(), time.Second
	return command
}

// Try runs such a script, and returns all its output, trimmed, with its exit status.
func (h *Host) Try(script string) (string, int) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	command := h.Command(ctx, script)
	output, err := command.CombinedOutput()
	if command.ProcessState == nil {
		return err.Error(), -1
	}
	return strings.TrimSpace(string(output)), command.ProcessState.ExitCode()
}

// Run is Try for a script that must succeed.
func (h *Host) Run(script string) string {
	h.cell.t.Helper()
	output, status := h.Try(script)
	if status != 0 {
		h.cell.t.Fatalf("on %s: %.2000s\nexit status %d:\n%s", h.Name, script, status, output)
	}
	return output
}

// Await runs a script until it succeeds.
func (h *Host) Await(script string) {
	h.cell.t.Helper()
	Eventually(h.cell.t, script, func() bool {
		_, status := h.Try(script)
		return status == 0
	})
}
