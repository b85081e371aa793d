package driver

import (
	"cmp"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"
)

// instance is a MIG instance as it was last read. The driver reuses its handle when the card is repartitioned.
type instance struct {
	handle nvml.Device
	gpu.Instance
}

// readInstances adds its instances to the state of a card that has MIG on. Driver 470 has all
// the functions that are called here.
func (s *session) readInstances(c *card, state *gpu.State) {
	c.instances = c.instances[:0]
	s.readCaps(c)
	places, code := c.handle.GetMaxMigDeviceCount()
	if code != nvml.SUCCESS {
		state.Failing = cmp.Or(state.Failing, instanceFault(code))
		return
	}
	for index := range places {
		switch instance, code := s.readInstance(c, index); {
		case code != nvml.SUCCESS:
			state.Failing = cmp.Or(state.Failing, instanceFault(code))
		case instance.Profile == "":
			state.Failing = cmp.Or(state.Failing, gpu.Fault{
				Code: CodeUnknown, Text: "no profile in the name of " + instance.UUID,
			})
		default:
			c.instances, state.Instances = append(c.instances, instance), append(state.Instances, instance.Instance)
		}
	}
}

// instanceFault returns no fault for an empty place, for an instance that has been destroyed
// during the read, and for one that is hidden from this process.
func instanceFault(code nvml.Return) gpu.Fault {
	if code == nvml.ERROR_NOT_FOUND || code == nvml.ERROR_INVALID_ARGUMENT || code == nvml.ERROR_NO_PERMISSION {
		return gpu.Fault{}
	}
	return gpu.Fault{Code: int(code), Text: fault(code).Text + " for its MIG instances"}
}

func (s *session) readInstance(c *card, index int) (instance, nvml.Return) {
	handle, code := c.handle.GetMigDeviceHandleByIndex(index)
	if code != nvml.SUCCESS {
		return instance{}, code
	}
	uuid, uuidCode := handle.GetUUID()
	name, nameCode := handle.GetName()
	gpuInstance, gpuCode := handle.GetGpuInstanceId()
	computeInstance, computeCode := handle.GetComputeInstanceId()
	if code := cmp.Or(uuidCode, nameCode, gpuCode, computeCode); code != nvml.SUCCESS {
		return instance{}, code
	}
	_, profile, _ := strings.Cut(name, "MIG ") // as in "NVIDIA A100-SXM4-80GB MIG 1g.10gb"
	memory, memoryCode := handle.GetMemoryInfo()
	found := gpu.Instance{
		UUID: uuid, Profile: profile, GPUInstance: gpuInstance, ComputeInstance: computeInstance,
		TotalBytes: known(memory.Total, memoryCode), UsedBytes: known(memory.Used, memoryCode),
	}
	// The card's lists have the processes of all its instances.
	found.Processes, found.ProcessBytes = s.processesOfInstance(handle, c.last.onlyCompute)
	if s.capsMajor.Known {
		found.CapMinors = c.capMinors.Of(caps.Access{GPUInstance: gpuInstance, ComputeInstance: computeInstance})
	}
	return instance{handle, found}, nvml.SUCCESS
}

func (s *session) processesOfInstance(handle nvml.Device, onlyCompute bool) (gpu.Reading[[]int], []uint64) {
	rest, _ := s.list(handle, onlyCompute).withoutResidents(s.identities.of, false, false)
	return rest.ids()
}

// readCaps reads the numbers of the instances' device nodes until it has them. Until then
// the snapshot shows them as unknown.
func (s *session) readCaps(c *card) {
	if !s.capsMajor.Known {
		if major, err := caps.ThisHost.Major(); err == nil && major != 0 {
			s.capsMajor = gpu.Known(major)
		}
	}
	if !c.DeviceMinor.Known || len(c.capMinors) > 0 {
		return
	}
	if s.capTable == "" {
		s.capTable, _ = caps.ThisHost.Table()
	}
	c.capMinors, _ = s.capTable.OfCard(c.DeviceMinor.Value)
}
