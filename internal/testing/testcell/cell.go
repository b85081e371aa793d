// Package testcell runs a Grid Engine for a test, in private namespaces that end with it.
// It has a master and execution hosts, each of those with a stand-in driver, and the users
// sgeadmin, alice and bob.
//
// The Grid Engine is Debian's, unless GRID_ENGINE_TREE names an installed one: a directory
// with bin, lib, utilbin and util.
package testcell

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/testing/testdriver"
)

var (
	//go:embed master.sh
	masterScript string
	//go:embed host.sh
	hostScript string
)

// Require skips the test for the reason given unless ok. In CI it fails the test instead.
func Require(t testing.TB, ok bool, reason string) {
	t.Helper()
	if !ok && os.Getenv("CI") != "" {
		t.Fatal(reason)
	} else if !ok {
		t.Skip(reason)
	}
}

// Unpacked returns a directory into which "make test" unpacks some of Debian's packages.
func Unpacked(t testing.TB, name string) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	dir := filepath.Join(cache, "gpusensor", name)
	_, err := os.Stat(dir)
	Require(t, err == nil, "needs Debian's "+name+", which make test fetches when run as root")
	return dir
}

// Cell is a running cell. Its queue all.q has 16 slots on each node, and the parallel
// environments smp (one host) and mpi (round robin).
type Cell struct {
	// Dir is visible on every host. Its bin is on PATH, and commands start in its work.
	Dir    string
	Master *Host
	Nodes  []*Host
	// OCS says that the Grid Engine is Open Cluster Scheduler.
	OCS bool

	t       testing.TB
	systemd *Systemd
	init    int
	cgroups []string
}

// Start starts a cell with the program in its bin.
func Start(t testing.TB, program string, nodes int) *Cell {
	t.Helper()
	return start(t, program, nodes, nil)
}

func start(t testing.TB, program string, nodes int, systemd *Systemd) *Cell {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a cell")
	}
	Require(t, os.Geteuid() == 0, "needs root, to run Grid Engine in private namespaces")
	tree, packages := os.Getenv("GRID_ENGINE_TREE"), ""
	if tree == "" {
		packages = Unpacked(t, "gridengine")
	}
	dir, err := os.MkdirTemp("", "cell") // t.TempDir is closed to other users
	if err != nil {
		t.Fatal(err)
	}
	c := &Cell{Dir: dir, t: t, systemd: systemd}
	t.Cleanup(func() { c.must(os.RemoveAll(dir)) })
	for _, sub := range []string{"", "bin", "lib", "work"} {
		c.must(os.MkdirAll(filepath.Join(dir, sub), 0o755))
		c.must(os.Chmod(filepath.Join(dir, sub), 0o755))
	}
	c.must(os.Chmod(filepath.Join(dir, "work"), 0o777))
	c.Install(program)
	testdriver.Build(t, filepath.Join(dir, "lib"))
	c.makeCgroups()
	c.startInit()

	c.Master = &Host{Name: "master", cell: c}
	c.Master.Run(fmt.Sprintf("tree=%q packages=%q nodes=%d\n%s", tree, packages, nodes, masterScript))
	c.OCS = strings.HasPrefix(c.Master.Run("qconf -help | head -n 1"), "OCS")
	for i := 1; i <= nodes; i++ {
		c.Nodes = append(c.Nodes, c.startNode(i))
	}
	c.Master.isolate()
	c.Master.Await(`[ -z "$(qselect -qs u 2>/dev/null)" ] && ! qstat -f | grep -q -e -NA-`)
	t.Cleanup(c.logOnFailure)
	if c.OCS && nodes > 0 { // which gives each host as many slots as it has CPUs
		c.Master.Run("qconf -mattr exechost complex_values slots=9999 $(qconf -sel)")
	}
	return c
}

// Install puts the program in the cell's bin, with the hook launcher if that is beside it.
// Like a package manager, it replaces each file at once.
func (c *Cell) Install(program string) {
	c.t.Helper()
	for _, file := range []string{program + "-hook", program} {
		if _, err := os.Stat(file); err == nil {
			installed := filepath.Join(c.Dir, "bin", filepath.Base(file))
			c.must(exec.Command("install", file, installed+".new").Run())
			c.must(os.Rename(installed+".new", installed))
		}
	}
}

func (c *Cell) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// startInit starts process 1 of the cell. It ends with its input, even if the test is
// killed, and the kernel then ends everything else in the cell.
func (c *Cell) startInit() {
	first := exec.Command("bash", "-c", "read -r")
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS,
		Unshareflags: syscall.CLONE_NEWNS,
	}
	input, err := first.StdinPipe()
	c.must(err)
	c.must(first.Start())
	c.init = first.Process.Pid
	c.t.Cleanup(func() {
		_ = input.Close()
		_ = first.Wait()
	})
}

func (c *Cell) startNode(number int) *Host {
	node := &Host{Name: fmt.Sprintf("node%02d", number), cell: c}
	node.holder = c.Master.Run(fmt.Sprintf(`
		unshare --mount --uts --net sh -c 'hostname %[1]s; exec sleep infinity' >/dev/null 2>&1 &
		until [ "$(cat /proc/$!/comm)" = sleep ]; do sleep 0.01; done
		ip link add %[1]s type veth peer name uplink netns $!
		ip link set %[1]s master switch up
		echo $!`, node.Name))
	address := "10.88.0." + strconv.Itoa(number+1) + "/24"
	node.Run("ip link set lo up; ip link set uplink up; ip address add dev uplink " + address)
	node.isolate()
	if c.systemd != nil {
		node.bootSystemd()
	}
	node.StartExecd()
	return node
}

func (c *Cell) env() []string {
	arch := "lx-" + runtime.GOARCH
	return []string{
		"CELL=" + c.Dir, "SGE_ROOT=" + c.Dir + "/root", "SGE_CELL=default",
		"SGE_QMASTER_PORT=6444", "SGE_EXECD_PORT=6445",
		"SGE_ARCH=" + arch, "PATH=" + c.Dir + "/bin:" + c.Dir + "/root/bin/" + arch + ":/usr/sbin:/usr/bin",
	}
}

// None returns the word for an empty entry of the global configuration.
func (c *Cell) None() string {
	if c.OCS {
		return "NONE"
	}
	return "none"
}

// Write writes an executable file in the work directory and returns its path.
func (c *Cell) Write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.Dir, "work", name)
	c.must(os.WriteFile(path, []byte(content), 0o755))
	return path
}

const patience = 2 * time.Minute

// Eventually fails the test unless holds becomes true in good time.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never came true: %s", what)
		}
	}
}

func (c *Cell) logOnFailure() {
	if !c.t.Failed() {
		return
	}
	state, _ := c.Master.Try(`qstat -f -u '*' -explain E | head -n 40; ` +
		`timeout 20 gpusensor why --all 2>&1 | head -n 20; ` +
		`grep -h '|[EC]|' "$CELL"/spool/*/messages | ` +
		`grep -v -e 'main|master' -e 'error opening file' -e ec_prepare | tail -n 8 | cut -c 1-300`)
	c.t.Log(state)
	for _, node := range c.Nodes {
		log := node.Syslog()
		c.t.Logf("end of the syslog of %s:\n%s", node.Name, log[max(0, len(log)-800):])
	}
}
