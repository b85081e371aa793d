// Package caps reads the numbers of the device nodes in /dev/nvidia-caps, through which the
// driver gives access to MIG instances.
package caps

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// The kernel's device numbers have this many bits.
const (
	MajorBits = 12
	MinorBits = 20
)

// The minors that every driver gives to the rights to change, and to watch, all instances.
const (
	ConfigMinor  = 1
	MonitorMinor = 2
)

// Host is the directory that has a host's proc and dev.
type Host string

// ThisHost is the host that the program runs on.
const ThisHost Host = "/"

func (h Host) path(name string) string { return filepath.Join(string(h), name) }

// Major returns the nodes' major number, or 0 if no driver has registered one.
func (h Host) Major() (int, error) {
	devices, err := os.ReadFile(h.path("proc/devices"))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(devices)) {
		if major, found := strings.CutSuffix(strings.TrimSpace(line), " nvidia-caps"); found {
			return strconv.Atoi(major)
		}
	}
	return 0, nil
}

// Nodes returns the minors of the nodes that exist. NVIDIA's libraries make each when it is
// first needed.
func (h Host) Nodes() ([]int, error) {
	entries, err := os.ReadDir(h.path("dev/nvidia-caps"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var minors []int
	for _, entry := range entries {
		if minor, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "nvidia-cap")); err == nil {
			minors = append(minors, minor)
		}
	}
	return minors, err
}

// Access is what a node gives access to. Card is the N of /dev/nvidiaN.
type Access struct{ Card, GPUInstance, ComputeInstance int }

// wholeGPUInstance is the ComputeInstance of the node of a GPU instance.
const wholeGPUInstance = -1

// Minors has the minor for each instance that a card could ever have. It does not change while
// the driver is loaded.
type Minors map[Access]int

// Minors reads the driver's table.
func (h Host) Minors() (Minors, error) {
	path := h.path("proc/driver/nvidia-caps/mig-minors")
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	table := string(content)
	minors := make(Minors, strings.Count(table, "\n"))
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, "gpu") {
			continue
		}
		access, minor, ok := parseLine(strings.TrimSpace(line))
		if !ok {
			return nil, fmt.Errorf("%s: cannot understand the line %.60q", path, line)
		}
		minors[access] = minor
	}
	return minors, nil
}

// parseLine reads "gpu0/gi1/access 12" or "gpu0/gi1/ci0/access 13". A prolog waits for more
// than 4,000 of these, so it does without fmt.Sscanf.
func parseLine(line string) (access Access, minor int, ok bool) {
	path, minorText, _ := strings.Cut(strings.TrimPrefix(line, "gpu"), "/access ")
	card, ids, _ := strings.Cut(path, "/gi")
	gpuInstance, computeInstance, isCompute := strings.Cut(ids, "/ci")
	ok = true
	number := func(text string) int {
		n, err := strconv.ParseUint(text, 10, MinorBits)
		ok = ok && err == nil
		return int(n)
	}
	access, minor = Access{number(card), number(gpuInstance), wholeGPUInstance}, number(minorText)
	if isCompute {
		access.ComputeInstance = number(computeInstance)
	}
	return access, minor, ok
}

// Of returns the minors of the GPU instance and of the compute instance, or nil if either is unknown.
func (m Minors) Of(instance Access) []int {
	outer, hasOuter := m[Access{instance.Card, instance.GPUInstance, wholeGPUInstance}]
	inner, hasInner := m[instance]
	if !hasOuter || !hasInner {
		return nil
	}
	return []int{outer, inner}
}
