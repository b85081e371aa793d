// Package testcell runs Debian's Grid Engine for a test, in private namespaces that end
// with it. It has a master and execution hosts, each of those with a stand-in driver, and
// the users sgeadmin, alice and bob.
package testcell

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/testdriver"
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

	t       testing.TB
	init    int
	cgroups []string
}

// Start starts a cell with the program in its bin.
func Start(t testing.TB, program string, nodes int) *Cell {
	t.Helper()
	Require(t, os.Geteuid() == 0, "needs root, to run Grid Engine in private namespaces")
	packages := Unpacked(t, "gridengine")
	dir, err := os.MkdirTemp("", "cell") // t.TempDir is closed to other users
	if err != nil {
		t.Fatal(err)
	}
	c := &Cell{Dir: dir, t: t}
	t.Cleanup(func() { c.must(os.RemoveAll(dir)) })
	for _, sub := range []string{"", "bin", "lib", "work"} {
		c.must(os.MkdirAll(filepath.Join(dir, sub), 0o755))
		c.must(os.Chmod(filepath.Join(dir, sub), 0o755))
	}
	c.must(os.Chmod(filepath.Join(dir, "work"), 0o777))
	c.must(exec.Command("install", program, filepath.Join(dir, "bin")).Run())
	testdriver.Build(t, filepath.Join(dir, "lib"))
	c.makeCgroups()
	c.startInit()

	c.Master = &Host{Name: "master", cell: c}
	c.Master.Run(fmt.Sprintf("packages=%q nodes=%d\n%s", packages, nodes, masterScript))
	for i := 1; i <= nodes; i++ {
		c.Nodes = append(c.Nodes, c.startNode(i))
	}
	c.Master.isolate()
	c.Master.Await(`[ -z "$(qselect -qs u 2>/dev/null)" ] && ! qstat -f | grep -q -e -NA-`)
	t.Cleanup(c.logOnFailure)
	return c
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
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS, Unshareflags: syscall.CLONE_NEWNS,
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
	node.Run("ip link set lo up; ip link set uplink up; ip address add dev uplink 10.88.0." + strconv.Itoa(number+1) + "/24")
	node.isolate()
	node.StartExecd()
	return node
}

func (c *Cell) env() []string {
	return []string{
		"CELL=" + c.Dir, "SGE_ROOT=" + c.Dir + "/root", "SGE_CELL=default", "SGE_QMASTER_PORT=6444", "SGE_EXECD_PORT=6445",
		"SGE_ARCH=lx-" + runtime.GOARCH, "PATH=" + c.Dir + "/bin:/usr/lib/gridengine:/usr/sbin:/usr/bin",
	}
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
	state, _ := c.Master.Try(`qstat -f -u '*' -explain E | head -n 40; grep -h '|[EC]|' "$CELL"/spool/*/messages | grep -v 'main|master' | tail -n 8 | cut -c 1-300`)
	c.t.Log(state)
	for _, node := range c.Nodes {
		log := node.Syslog()
		c.t.Logf("end of the syslog of %s:\n%s", node.Name, log[max(0, len(log)-800):])
	}
}
