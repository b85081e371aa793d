package cpus

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"gpusensor/internal/testing/testcell"
)

// machine has two sockets, each a NUMA node of 8 cores with 2 threads.
type machine struct {
	interleaved bool
	offline     cpuset.CPUSet
}

func (m machine) cpusWhere(holds func(socket, core int) bool) cpuset.CPUSet {
	var members []int
	for cpu := range 32 {
		socket, core := cpu%16/8, cpu%16
		if m.interleaved {
			socket = cpu % 2
		}
		if holds(socket, core) {
			members = append(members, cpu)
		}
	}
	return cpuset.New(members...).Difference(m.offline)
}

// writeRoot writes what the kernel would show under /sys, for both hwloc and this package.
func (m machine) writeRoot(t *testing.T) string {
	root := t.TempDir()
	write := func(name, content string) {
		path := filepath.Join(root, "sys/devices/system", name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err != nil || os.WriteFile(path, []byte(content+"\n"), 0o644) != nil {
			t.Fatal(path, err)
		}
	}
	write("cpu/online", m.cpusWhere(func(int, int) bool { return true }).String())
	write("node/online", "0-1")
	write("../../../proc/cpuinfo", "")
	for socket := range 2 {
		inSocket := m.cpusWhere(func(s, _ int) bool { return s == socket })
		write(fmt.Sprintf("node/node%d/cpulist", socket), inSocket.String())
		write(fmt.Sprintf("node/node%d/cpumap", socket), Hex(inSocket)[2:])
		for _, cpu := range inSocket.List() {
			threads := m.cpusWhere(func(_, core int) bool { return core == cpu%16 })
			for name, content := range map[string]string{
				"thread_siblings_list": threads.String(), "thread_siblings": Hex(threads)[2:],
				"core_siblings": Hex(inSocket)[2:],
				"core_id":       fmt.Sprint(cpu % 16), "physical_package_id": fmt.Sprint(socket),
			} {
				write(fmt.Sprintf("cpu/cpu%d/topology/%s", cpu, name), content)
			}
		}
	}
	return root
}

func hwloc(t *testing.T, root, tool string, args ...string) []string {
	_, err := exec.LookPath(tool)
	testcell.Require(t, err == nil, "needs hwloc's tools")
	output, err := exec.Command(tool, append([]string{"--input", root, "--taskset"}, args...)...).Output()
	if err != nil {
		t.Fatalf("%s %v: %v", tool, args, err)
	}
	return strings.Fields(string(output))
}

func masks(shares []cpuset.CPUSet) (hex []string) {
	for _, share := range shares {
		hex = append(hex, Hex(share))
	}
	return hex
}

func TestPlaceAgreesWithHwloc(t *testing.T) {
	for name, c := range map[string]struct {
		machine
		restricted cpuset.CPUSet
		ranks      []int
	}{
		"in order":    {ranks: []int{1, 2, 4, 16, 32}},
		"interleaved": {machine: machine{interleaved: true}, ranks: []int{1, 2, 8, 32}},
		"offline":     {machine: machine{true, cpuset.New(2, 18, 4, 20, 5, 21, 7, 23)}, ranks: []int{2, 4, 6, 12}},
		"cpuset": {
			restricted: cpuset.New(0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27),
			ranks:      []int{2, 4, 8},
		},
	} {
		root := c.writeRoot(t)
		topology, err := ReadTopology(os.DirFS(root + "/sys"))
		if err != nil {
			t.Fatal(err)
		}
		allowed := topology.All().Difference(c.restricted)
		for _, ranks := range c.ranks {
			want := hwloc(t, root, "hwloc-distrib", "--restrict", Hex(allowed), fmt.Sprint(ranks))
			if got := masks(Place(topology, allowed, slices.Repeat([][]int{{-1}}, ranks))); !slices.Equal(got, want) {
				t.Errorf("%s, %d ranks with GPUs of unknown place:\n got %v\nwant %v", name, ranks, got, want)
			}
		}
		want := append(hwloc(t, root, "hwloc-calc", "--pi", "numa:1", "x"+Hex(allowed)),
			hwloc(t, root, "hwloc-calc", "--pi", "numa:0", "x"+Hex(allowed))...)
		if got := masks(Place(topology, allowed, [][]int{{1}, {0}})); !slices.Equal(got, want) {
			t.Errorf("%s, GPUs on nodes 1 and 0:\n got %v\nwant %v", name, got, want)
		}
	}
}

func FuzzList(f *testing.F) {
	for _, seed := range []string{"0-3,8\n", "", "3-1", "0-99999999999", " 1, 2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var list, again List
		if list.UnmarshalText([]byte(text)) == nil &&
			(again.UnmarshalText([]byte(list.String())) != nil || !again.Equals(list.CPUSet)) {
			t.Errorf("%q became %v, then %v", text, list, again)
		}
	})
}
