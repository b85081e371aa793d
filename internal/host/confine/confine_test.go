package confine

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
)

func TestLocate(t *testing.T) {
	const memberships = "5:cpu,devices:/system.slice/sge.service\n0::/docker/abc/sge\n"
	const mounts = "31 25 0:27 / /sys/fs/cgroup/cpu,devices rw shared:9 - cgroup cgroup rw,cpu,devices\n" +
		"32 25 0:28 /other /mnt rw - cgroup2 cgroup2 rw\n33 25 0:28 /docker/abc /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
	for controller, want := range map[string]string{
		"devices": "/sys/fs/cgroup/cpu,devices/system.slice/sge.service", "": "/sys/fs/cgroup/sge", "memory": "",
	} {
		if got := locate(memberships, mounts, controller); got != want {
			t.Errorf("%q: got %q, want %q", controller, got, want)
		}
	}
}

func TestInheritedFilterOfV2StaysInForce(t *testing.T) {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	own := Group(locate(string(memberships), string(mounts), ""))
	testcell.Require(t, own != "" && os.Geteuid() == 0, "needs root and cgroup v2")
	site := own.Child(Name("test", time.Now().Format("150405.000000")))
	job := site.Child(Name("test", "1.1"))
	defer func() {
		if err := site.Remove(true, time.Minute); err != nil {
			t.Error(err)
		}
	}()
	for _, err := range []error{site.Restrict([]DeviceNode{CardNode(0), CardNode(1)}), job.Restrict([]DeviceNode{CardNode(1), CardNode(2)}), job.Restrict([]DeviceNode{CardNode(1), CardNode(2)})} {
		if err != nil {
			t.Fatal(err)
		}
	}
	probe := exec.Command("sh", "-c", `echo $$ >"$0/cgroup.procs"; for n in 0 1 2 3 255; do mknod $n c 195 $n 2>/dev/null && echo $n; done`, string(job))
	probe.Dir = t.TempDir()
	if output, err := probe.Output(); strings.Join(strings.Fields(string(output)), " ") != "1 255" {
		t.Errorf("allowed minors: %q, %v", output, err)
	}
}
