// Package cpus knows a machine's CPU topology and shares CPUs out among ranks.
package cpus

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// Max is the number of CPUs that a mask can hold.
const Max = 65536

// List is a set of CPUs, written as the kernel does: 0-3,8.
type List struct{ cpuset.CPUSet }

// MarshalText writes the list.
func (l List) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a list of CPUs below Max.
func (l *List) UnmarshalText(text []byte) error {
	list := strings.Join(strings.Fields(string(text)), "")
	invalid := fmt.Errorf("%.60q is not a list of CPUs below %d, such as 0-3,8", text, Max)
	// cpuset.Parse spells out every range, so huge ones are refused first.
	size := 0
	for span := range strings.SplitSeq(list, ",") {
		first, last, _ := strings.Cut(span, "-")
		from, _ := strconv.Atoi(first)
		to, _ := strconv.Atoi(last)
		size += max(to-from, 0)
		if max(from, to, size) >= Max {
			return invalid
		}
	}
	var err error
	if l.CPUSet, err = cpuset.Parse(list); err != nil {
		return invalid
	}
	return nil
}

// Topology describes a machine's online CPUs.
type Topology struct {
	// Cores has the threads of each core.
	Cores []List `yaml:"cores,flow"`
	// Nodes has the CPUs of each NUMA node. It is empty on a kernel without NUMA.
	Nodes map[int]List `yaml:"nodes,omitempty"`
	// Allowed, unless nil, are the CPUs that the process which recorded the host could use.
	Allowed *List `yaml:"allowed,omitempty"`
}

// Check fails if a CPU is in two cores or two NUMA nodes.
func (t Topology) Check() error {
	for _, groups := range [][]List{t.Cores, slices.Collect(maps.Values(t.Nodes))} {
		seen := map[int]bool{}
		for _, group := range groups {
			for _, cpu := range group.List() {
				if seen[cpu] {
					return fmt.Errorf("CPU %d is in two cores or two nodes", cpu)
				}
				seen[cpu] = true
			}
		}
	}
	return nil
}

// All returns the online CPUs.
func (t Topology) All() cpuset.CPUSet {
	var all []int
	for _, core := range t.Cores {
		all = append(all, core.UnsortedList()...)
	}
	return cpuset.New(all...)
}

// Near returns the CPUs of the NUMA nodes; none if one of them is unknown.
func (t Topology) Near(nodes []int) cpuset.CPUSet {
	near := cpuset.New()
	for _, node := range nodes {
		members, known := t.Nodes[node]
		if !known {
			return cpuset.New()
		}
		near = near.Union(members.CPUSet)
	}
	return near
}

// Local returns this machine's topology, with the CPUs that this process may use.
func Local() (Topology, error) {
	t, err := ReadTopology(os.DirFS("/sys"))
	if err != nil {
		return t, err
	}
	allowed, err := Affinity(0)
	t.Allowed = &List{allowed}
	return t, err
}

// NodeHasCPUs reports whether this machine has such a NUMA node, with CPUs in it.
func NodeHasCPUs(node int) bool {
	members, _ := readList(os.DirFS("/sys"), fmt.Sprintf("devices/system/node/node%d/cpulist", node))
	return !members.IsEmpty()
}

// ReadTopology reads the topology from a tree like /sys.
func ReadTopology(sys fs.FS) (Topology, error) {
	online, err := readList(sys, "devices/system/cpu/online")
	if err != nil {
		return Topology{}, err
	}
	t := Topology{Nodes: map[int]List{}}
	seen := map[int]bool{}
	for _, cpu := range online.List() {
		if seen[cpu] {
			continue
		}
		threads, err := readList(sys, fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Topology{}, err
		}
		core := threads.Intersection(online).Union(cpuset.New(cpu))
		for _, thread := range core.UnsortedList() {
			seen[thread] = true
		}
		t.Cores = append(t.Cores, List{core})
	}
	nodeDirs, _ := fs.Glob(sys, "devices/system/node/node[0-9]*")
	for _, dir := range nodeDirs {
		node, _ := strconv.Atoi(strings.TrimPrefix(path.Base(dir), "node"))
		members, err := readList(sys, dir+"/cpulist")
		if err != nil {
			return Topology{}, err
		}
		if members = members.Intersection(online); !members.IsEmpty() {
			t.Nodes[node] = List{members}
		}
	}
	return t, nil
}

func readList(sys fs.FS, name string) (cpuset.CPUSet, error) {
	content, err := fs.ReadFile(sys, name)
	if err != nil {
		return cpuset.New(), fmt.Errorf("cannot read the CPU topology in /sys: %w", err)
	}
	var list List
	err = list.UnmarshalText(content)
	return list.CPUSet, err
}
