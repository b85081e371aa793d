package driver

import (
	"cmp"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"
)

// readInstances adds its instances to the state of a card that has MIG on. Nothing of them is
// kept between reads, since the driver reuses their handles when a card is repartitioned.
// Driver 470 has all the functions that are called here.
func (s *session) readInstances(c *card, state *gpu.State) {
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
			state.Failing = cmp.Or(state.Failing, gpu.Fault{Code: CodeUnknown, Text: "no profile in the name of " + instance.UUID})
		default:
			state.Instances = append(state.Instances, instance)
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

func (s *session) readInstance(c *card, index int) (gpu.Instance, nvml.Return) {
	handle, code := c.handle.GetMigDeviceHandleByIndex(index)
	if code != nvml.SUCCESS {
		return gpu.Instance{}, code
	}
	uuid, uuidCode := handle.GetUUID()
	name, nameCode := handle.GetName()
	gpuInstance, gpuCode := handle.GetGpuInstanceId()
	computeInstance, computeCode := handle.GetComputeInstanceId()
	if code := cmp.Or(uuidCode, nameCode, gpuCode, computeCode); code != nvml.SUCCESS {
		return gpu.Instance{}, code
	}
	_, profile, _ := strings.Cut(name, "MIG ") // as in "NVIDIA A100-SXM4-80GB MIG 1g.10gb"
	memory, memoryCode := handle.GetMemoryInfo()
	instance := gpu.Instance{
		UUID: uuid, Profile: profile, GPUInstance: gpuInstance, ComputeInstance: computeInstance,
		TotalBytes: known(memory.Total, memoryCode), UsedBytes: known(memory.Used, memoryCode),
	}
	instance.Processes, instance.ProcessBytes = s.processes(handle)
	instance.CapMinors = c.capMinors.Of(caps.Access{GPUInstance: gpuInstance, ComputeInstance: computeInstance})
	return instance, nvml.SUCCESS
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
