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

	"gpusensor/gpu"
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

// ProfilerMinors returns those of the rights to profile and to trace. Drivers before 610 have none.
func (h Host) ProfilerMinors() (minors []int) {
	table, _ := os.ReadFile(h.path("proc/driver/nvidia-caps/sys-minors"))
	for line := range strings.Lines(string(table)) {
		name, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		isProfilers := name == "profiler-device" || name == "profiler-context" || name == "trace-device"
		if minor, err := strconv.Atoi(number); err == nil && isProfilers {
			minors = append(minors, minor)
		}
	}
	return minors
}

// Table is the driver's list of the minor for each instance that any card could ever have. It
// does not change while the driver is loaded. It has more than 4,000 lines and a prolog waits
// for it, so only those of a card that matters are parsed.
type Table string

// Table reads the driver's table.
func (h Host) Table() (Table, error) {
	content, err := os.ReadFile(h.path("proc/driver/nvidia-caps/mig-minors"))
	return Table(content), err
}

// Access is the part of a card that a node gives access to.
type Access struct {
	GPUInstance     int `json:"gpu_instance"`
	ComputeInstance int `json:"compute_instance"`
}

// Part names a GPU instance, or a compute instance in one. The zero Part is the whole card.
type Part struct{ GPUInstance, ComputeInstance gpu.Reading[int] }

// Has reports whether the instance is in the part.
func (p Part) Has(instance Access) bool {
	return (!p.GPUInstance.Known || p.GPUInstance.Value == instance.GPUInstance) &&
		(!p.ComputeInstance.Known || p.ComputeInstance.Value == instance.ComputeInstance)
}

// wholeGPUInstance is the ComputeInstance of the node of a GPU instance.
const wholeGPUInstance = -1

// Minors are those of one card.
type Minors map[Access]int

// OfCard returns the minors for the card /dev/nvidiaN, from lines such as "gpu0/gi1/access 12"
// and "gpu0/gi1/ci0/access 13".
func (t Table) OfCard(n int) (Minors, error) {
	minors, prefix := Minors{}, "gpu"+strconv.Itoa(n)+"/gi"
	for line := range strings.Lines(string(t)) {
		rest, found := strings.CutPrefix(line, prefix)
		if !found {
			continue
		}
		ids, minorText, _ := strings.Cut(strings.TrimSpace(rest), "/access ")
		outer, inner, isCompute := strings.Cut(ids, "/ci")
		if !isCompute {
			inner = strconv.Itoa(wholeGPUInstance)
		}
		gpuInstance, outerErr := strconv.Atoi(outer)
		computeInstance, innerErr := strconv.Atoi(inner)
		minor, minorErr := strconv.Atoi(minorText)
		if errors.Join(outerErr, innerErr, minorErr) != nil {
			return nil, fmt.Errorf("cannot understand the line %.60q of the driver's mig-minors", line)
		}
		minors[Access{gpuInstance, computeInstance}] = minor
	}
	return minors, nil
}

// Of returns the minors of the GPU instance and of the compute instance, or nil if either is unknown.
func (m Minors) Of(instance Access) []int {
	outer, hasOuter := m[Access{instance.GPUInstance, wholeGPUInstance}]
	inner, hasInner := m[instance]
	if !hasOuter || !hasInner {
		return nil
	}
	return []int{outer, inner}
}
