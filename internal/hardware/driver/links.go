package driver

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
)

// readLinks fills in how each GPU is connected to each other one.
func (s *session) readLinks(devices []gpu.Device) {
	toSwitches := make([]int, len(devices))
	for i := range devices {
		devices[i].NVLinks, toSwitches[i] = s.nvLinks(s.cards[i].handle)
		devices[i].PCIe = make([]string, len(devices))
		devices[i].PCIe[i] = "X"
		for j := range i {
			devices[i].PCIe[j] = pciePath(s.cards[i].handle, s.cards[j].handle)
			devices[j].PCIe[i] = devices[i].PCIe[j]
			// NVSwitches join every pair of GPUs, with the smaller of their two link counts.
			switched := min(toSwitches[i], toSwitches[j])
			devices[i].NVLinks[j] += switched
			devices[j].NVLinks[i] += switched
		}
	}
}

func (s *session) nvLinks(handle nvml.Device) (toGPU []int, toSwitches int) {
	toGPU = make([]int, len(s.cards))
	for link := 0; handle != nil && link < nvml.NVLINK_MAX_LINKS; link++ {
		if state, code := handle.GetNvLinkState(link); code != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		kind, code := handle.GetNvLinkRemoteDeviceType(link)
		if code == nvml.SUCCESS && kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
			toSwitches++
			continue
		}
		remote, code := handle.GetNvLinkRemotePciInfo(link)
		for i := range s.cards {
			if code == nvml.SUCCESS && s.cards[i].BusID == busID(remote) {
				toGPU[i]++
			}
		}
	}
	return toGPU, toSwitches
}

func pciePath(a, b nvml.Device) string {
	if a == nil || b == nil {
		return "unknown"
	}
	switch level, code := a.GetTopologyCommonAncestor(b); {
	case code != nvml.SUCCESS:
		return "unknown"
	case level <= nvml.TOPOLOGY_SINGLE:
		return "PIX"
	case level == nvml.TOPOLOGY_MULTIPLE:
		return "PXB"
	case level == nvml.TOPOLOGY_HOSTBRIDGE:
		return "PHB"
	case level == nvml.TOPOLOGY_NODE:
		return "NODE"
	default:
		return "SYS"
	}
}
