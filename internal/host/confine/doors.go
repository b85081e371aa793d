package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"gpusensor/internal/hardware/driver/caps"
)

// A card has more doors than /dev/nvidiaN. A process can take its memory through its nodes in
// /dev/dri and, where that memory is a NUMA node, as on Grace hosts, through malloc.

const (
	drmMajor     = 226
	nvidiaVendor = "0x10de"
)

// drmNode is a node of /dev/dri. busID is its card's if that is one of NVIDIA's, and else "".
type drmNode struct {
	DeviceNode
	busID string
}

func drmNodes(host caps.Host) (nodes []drmNode) {
	numbers, _ := filepath.Glob(filepath.Join(string(host), "sys/class/drm/*/dev"))
	for _, path := range numbers {
		var node drmNode
		content, _ := os.ReadFile(path)
		_, err := fmt.Sscanf(string(content), "%d:%d", &node.Major, &node.Minor)
		if err != nil || node.Major != drmMajor {
			continue
		}
		device := filepath.Join(filepath.Dir(path), "device")
		vendor, _ := os.ReadFile(filepath.Join(device, "vendor"))
		if strings.TrimSpace(string(vendor)) == nvidiaVendor {
			target, _ := os.Readlink(device)
			node.busID = filepath.Base(target)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// GraphicsNodes returns the nodes in /dev/dri of the cards with these bus ids. EGL and Vulkan need them.
func GraphicsNodes(busIDs []string) (nodes []DeviceNode) {
	for _, node := range drmNodes(caps.ThisHost) {
		if node.busID != "" && slices.Contains(busIDs, node.busID) {
			nodes = append(nodes, node.DeviceNode)
		}
	}
	return nodes
}

// ProfilerNodes returns those that ncu and nsys need from driver 610 on. They give no use of a card that
// is denied, and their modes say who may profile.
func ProfilerNodes() (nodes []DeviceNode) {
	minors := caps.ThisHost.ProfilerMinors()
	if minors == nil {
		return nil
	}
	major, _ := caps.ThisHost.Major()
	for _, minor := range minors {
		if major != 0 {
			nodes = append(nodes, DeviceNode{major, minor})
		}
	}
	return nodes
}

// KeepMemoryOffCards holds the memory of this thread, and of all that it starts, to the NUMA nodes
// that have CPUs, on a host whose cards' memory is a node. CUDA names its card's node itself, and
// is not held.
func KeepMemoryOffCards() error {
	if cards, _ := filepath.Glob("/proc/driver/nvidia/gpus/*/numa_status"); cards == nil {
		return nil
	}
	list, err := os.ReadFile("/sys/devices/system/node/has_cpu")
	if err != nil {
		return err
	}
	nodes, err := cpuset.Parse(strings.TrimSpace(string(list)))
	if err != nil {
		return err
	}
	var mask unix.CPUSet
	for _, node := range nodes.List() {
		mask.Set(node)
	}
	return unix.SetMemPolicy(unix.MPOL_BIND, &mask)
}
