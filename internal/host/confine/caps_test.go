package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func capNode(minor int) DeviceNode { return DeviceNode{testdriver.CapsMajor, minor} }

// newSite makes a cgroup inside this process's own.
func newSite(t testing.TB, v1 bool) Group {
	groups := ReadMounts().Of(os.Getpid())
	own := slices.IndexFunc(groups, func(g Group) bool { return g.IsV1() == v1 })
	testcell.Require(t, own >= 0 && os.Geteuid() == 0, fmt.Sprint("needs root and a device cgroup; v1: ", v1))
	site := groups[own].Child(Name("test", fmt.Sprint(os.Getpid(), ".", time.Now().UnixNano())))
	must(t, os.Mkdir(string(site), 0o755))
	t.Cleanup(func() { must(t, site.Remove(true, time.Minute)) })
	return site
}

// migHost returns a host on which these minors exist in /dev/nvidia-caps.
func migHost(t testing.TB, minors ...int) caps.Host {
	root := t.TempDir()
	testdriver.WriteProc(t, root)
	must(t, os.MkdirAll(root+"/dev/nvidia-caps", 0o755))
	for _, minor := range minors {
		must(t, os.WriteFile(fmt.Sprint(root, "/dev/nvidia-caps/nvidia-cap", minor), nil, 0o644))
	}
	return caps.Host(root)
}

// wantOpen checks that the cgroup can open the one list of nodes, and none of the other.
func wantOpen(t *testing.T, g Group, open, denied []DeviceNode) {
	t.Helper()
	probe := exec.Command("sh", "-c", `echo $$ >"$0/cgroup.procs"; LC_ALL=C head -c 0 * 2>&1; true`, string(g))
	probe.Dir = t.TempDir()
	name := func(node DeviceNode) string { return fmt.Sprintf("node-%d-%d-", node.Major, node.Minor) }
	nodes := slices.Concat(open, denied)
	for _, node := range nodes {
		must(t, unix.Mknod(filepath.Join(probe.Dir, name(node)), unix.S_IFCHR|0o600,
			int(unix.Mkdev(uint32(node.Major), uint32(node.Minor)))))
	}
	output, err := probe.Output()
	must(t, err)
	for _, node := range nodes {
		if strings.Contains(string(output),
			name(node)+"' for reading: Operation not permitted") != slices.Contains(denied, node) {
			t.Errorf("%v should be open: %t\n%s", node, slices.Contains(open, node), output)
		}
	}
}

func TestOnlyTheJobsInstanceCanBeOpened(t *testing.T) {
	const lateOnOwnCard, onOtherCard = 130, 147
	instance := []DeviceNode{CardNode(0), capNode(12), capNode(13)}
	unrelated := []DeviceNode{CardNode(255), {testdriver.CapsMajor - 1, 1}}
	others := []DeviceNode{
		CardNode(1), CardNode(12), capNode(0), capNode(1), capNode(2), capNode(21), capNode(onOtherCard),
		capNode(255),
	}
	for name, c := range map[string]struct {
		v1 bool
		// list, unless nil, is all that the site allows.
		list []string
	}{
		"v2":                   {},
		"v1":                   {v1: true},
		"v1, a list of majors": {true, []string{"c 195:* rw", "c 400:* r"}},
		"v1, a list of devices": {
			true,
			[]string{
				"c 195:0 rw", "c 195:1 rw", "c 195:255 rw", "c 400:2 r", "c 400:12 r", "c 400:13 r",
				"c 400:130 r",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			site, host := newSite(t, c.v1), migHost(t, 0, 12, 13, 21, onOtherCard, 255)
			if c.list != nil {
				must(t, site.write("devices.deny", "a"))
				must(t, site.write("devices.allow", append(c.list, "c *:* m", "c 1:* rw", "c 399:* rw")...))
			}
			job := func(id string, allowed []DeviceNode) Group {
				g := site.Child(Name("test", id))
				must(t, errors.Join(g.restrict(allowed, host), g.restrict(allowed, host)))
				return g
			}
			wantOpen(t, job("1.1", instance), slices.Concat(instance, unrelated),
				append(others, capNode(lateOnOwnCard)))
			wantOpen(t, job("2.1", instance[:1]), slices.Concat(instance[:1], unrelated),
				slices.Concat(others, instance[1:]))
			wantOpen(t, job("3.1", nil), unrelated, slices.Concat(others, instance))

			login := site.Child(Name("test", "alice@login"))
			must(t, os.Mkdir(string(login), 0o755))
			for _, count := range []int{0, 3, 1, 0, 3} {
				_, err := login.change(instance[:count], host, time.Minute)
				must(t, err)
				wantOpen(t, login, slices.Concat(instance[:count], unrelated), slices.Concat(others, instance[count:]))
			}
		})
	}
}

// A replayed host has a major that this one's driver does not know.
func TestMajorThatOnlyTheAllowedNodesName(t *testing.T) {
	const major = testdriver.CapsMajor + 1
	for _, v1 := range []bool{false, true} {
		job, allowed := newSite(t, v1).Child(Name("test", "1.1")), []DeviceNode{CardNode(0), {major, 12}, {major, 13}}
		must(t, job.restrict(allowed, migHost(t, 12)))
		wantOpen(t, job, allowed, []DeviceNode{{major, 0}, {major, 1}, {major, 4322}, capNode(12), CardNode(12)})
	}
}

func TestUnknownDeviceNumberIsRefused(t *testing.T) {
	for _, node := range []DeviceNode{CardNode(-1), {0, 12}} {
		err := Group(t.TempDir()).Restrict([]DeviceNode{node})
		if err == nil || !strings.Contains(err.Error(), "device number") {
			t.Errorf("%v gives %v", node, err)
		}
	}
}

func BenchmarkRestrict(b *testing.B) {
	var minors []int
	for i := range 56 {
		first := testdriver.CapMinor(i/7, 7+i%7)
		minors = append(minors, first, first+1)
	}
	with56, without := migHost(b, minors...), migHost(b)
	for _, v1 := range []bool{true, false} {
		for _, c := range []struct {
			name    string
			host    caps.Host
			allowed []DeviceNode
		}{
			{"card", without, []DeviceNode{CardNode(0)}},
			{"one of 56 instances", with56, []DeviceNode{CardNode(0), capNode(minors[0]), capNode(minors[1])}},
			{"every minor", without, []DeviceNode{CardNode(0), {testdriver.CapsMajor + 1, 12}}},
		} {
			b.Run(fmt.Sprintf("v1=%t/%s", v1, c.name), func(b *testing.B) {
				job := newSite(b, v1).Child(Name("test", "1.1"))
				for b.Loop() {
					must(b, job.restrict(c.allowed, c.host))
					must(b, os.Remove(string(job)))
				}
			})
		}
	}
}
