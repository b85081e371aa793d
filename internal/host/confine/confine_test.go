package confine

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
)

func TestInheritedFilterOfV2StaysInForce(t *testing.T) {
	groups := ReadMounts().Of(os.Getpid())
	v2 := slices.IndexFunc(groups, func(g Group) bool { return !g.IsV1() })
	testcell.Require(t, v2 >= 0 && os.Geteuid() == 0, "needs root and cgroup v2")
	own := groups[v2]
	site := own.Child(Name("test", time.Now().Format("150405.000000")))
	job := site.Child(Name("test", "1.1"))
	defer func() {
		if err := site.Remove(true, time.Minute); err != nil {
			t.Error(err)
		}
	}()
	for _, err := range []error{
		site.Restrict([]DeviceNode{CardNode(0), CardNode(1)}),
		job.Restrict([]DeviceNode{CardNode(1), CardNode(2)}),
		job.Restrict([]DeviceNode{CardNode(1), CardNode(2)}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	probe := exec.Command("sh", "-c",
		`echo $$ >"$0/cgroup.procs"; for n in 0 1 2 3 255; do mknod $n c 195 $n 2>/dev/null && echo $n; done`, string(job))
	probe.Dir = t.TempDir()
	if output, err := probe.Output(); strings.Join(strings.Fields(string(output)), " ") != "1 255" {
		t.Errorf("allowed minors: %q, %v", output, err)
	}
}
