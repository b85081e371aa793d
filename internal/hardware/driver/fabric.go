package driver

import (
	"os"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/internal/sys/proc"
)

// hopper is the major compute capability of that architecture.
const hopper = 9

// fabricDown returns why CUDA fails on the card for want of its NVSwitch fabric, or "". With
// MIG on the driver does not wait for the fabric, and the card may never finish joining it.
func (s *session) fabricDown(c *card) (reason string) {
	switch {
	case c.mig:
	case c.CapabilityMajor.Known && c.CapabilityMajor.Value < hopper:
		if s.hasSwitches && s.lacksFabricManager(c) {
			return "is down: Fabric Manager is not running"
		}
	case c.onFabric:
		reason, c.onFabric = fabricState(c.handle)
	}
	return reason
}

// fabricState returns why the card has not joined its fabric, or "", and whether it may have one.
func fabricState(handle nvml.Device) (reason string, onFabric bool) {
	info, code := handle.GetGpuFabricInfo() // driver 535 lacks GetGpuFabricInfoV
	switch {
	case code != nvml.SUCCESS:
		return "", code != nvml.ERROR_NOT_SUPPORTED
	case info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
		return "", false
	case info.State == nvml.GPU_FABRIC_STATE_NOT_STARTED:
		return "has not been started", true
	case info.State == nvml.GPU_FABRIC_STATE_IN_PROGRESS:
		return "is still starting", true
	case nvml.Return(info.Status) != nvml.SUCCESS:
		return "failed to start: " + fault(nvml.Return(info.Status)).Text, true
	}
	return "", true
}

// hasSwitches reports whether this system drives NVSwitches. A virtual machine whose cards are
// joined by its host's switches has none, and needs no Fabric Manager.
func hasSwitches() bool {
	switches, _ := os.ReadDir("/proc/driver/nvidia-nvswitch/devices")
	return len(switches) > 0
}

// lacksFabricManager is for cards before Hopper, of whose fabric NVML tells nothing. Where some
// processes cannot be seen it goes by the card's links, which Fabric Manager brings up.
func (s *session) lacksFabricManager(c *card) bool {
	if s.fabricManager.runs() {
		return false
	}
	if proc.SeesAll() {
		return true
	}
	for link := range nvml.NVLINK_MAX_LINKS {
		if known(c.handle.GetNvLinkState(link)).Value == nvml.FEATURE_ENABLED {
			return false
		}
	}
	return true
}

// fabricManager looks for that process once in a read of all cards.
type fabricManager struct {
	pid    int
	looked bool
}

func (m *fabricManager) runs() bool {
	if m.looked {
		return m.pid != 0
	}
	m.looked = true
	isManager := func(p proc.Process) bool { return p.HasName("nv-fabricmanager") && p.IsSystems() }
	if last, alive := proc.Read(m.pid); alive && isManager(last) {
		return true
	}
	m.pid = 0
	for pid, process := range proc.All() {
		if isManager(process) {
			m.pid = pid
		}
	}
	return m.pid != 0
}
