package driver

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
)

// card is one GPU of a session. Its handle is nil while it is lost.
type card struct {
	handle nvml.Device
	mig    bool
	gpu.Properties
}

// readCard returns a GPU's state, and whether its properties had to be read as well.
func (s *session) readCard(index int) (state gpu.State, described bool) {
	c := &s.cards[index]
	handle := c.handle
	if handle == nil {
		var code nvml.Return
		if handle, code = nvml.DeviceGetHandleByIndex(index); code != nvml.SUCCESS {
			return gpu.State{Lost: fault(code)}, false
		}
	}
	// Every GPU answers this call, if only with NOT_SUPPORTED. One that fell off the bus
	// says GPU_IS_LOST or, as often, UNKNOWN.
	memory, code := s.memory(handle)
	if code != nvml.SUCCESS && code != nvml.ERROR_NOT_SUPPORTED && code != nvml.ERROR_NO_PERMISSION {
		c.handle = nil
		return gpu.State{Lost: fault(code)}, false
	}
	state = readState(handle)
	state.FreeBytes, state.UsedBytes = known(memory.Free, code), known(memory.Used, code)
	if c.handle != nil && c.mig == state.MIG && c.UUID != "" {
		return state, false
	}
	*c = card{handle, state.MIG, s.describe(handle)}
	c.TotalBytes, c.ReservedBytes = known(memory.Total, code), memory.Reserved
	c.UsesHostMemory = code == nvml.ERROR_NOT_SUPPORTED
	if s.events != nil {
		_ = handle.RegisterEvents(nvml.EventTypeXidCriticalError, s.events) // not every GPU has events
	}
	return state, true
}

func (s *session) memory(handle nvml.Device) (nvml.Memory_v2, nvml.Return) {
	if s.hasMemoryV2 {
		memory, code := handle.GetMemoryInfo_v2()
		if code != nvml.ERROR_FUNCTION_NOT_FOUND && code != nvml.ERROR_ARGUMENT_VERSION_MISMATCH {
			return memory, code
		}
		s.hasMemoryV2 = false
	}
	memory, code := handle.GetMemoryInfo()
	return nvml.Memory_v2{Total: memory.Total, Free: memory.Free, Used: memory.Used}, code
}

func (s *session) describe(handle nvml.Device) gpu.Properties {
	major, minor, capabilityCode := handle.GetCudaComputeCapability()
	display, displayCode := handle.GetDisplayActive()
	ecc, _, eccCode := handle.GetEccMode()
	pci, pciCode := handle.GetPciInfo()
	p := gpu.Properties{
		Name:            known(handle.GetName()).Value,
		UUID:            known(handle.GetUUID()).Value,
		BusID:           known(busID(pci), pciCode).Value,
		DeviceMinor:     known(handle.GetMinorNumber()),
		NUMANode:        numaNode(handle),
		CapabilityMajor: known(major, capabilityCode),
		CapabilityMinor: known(minor, capabilityCode),
		MaxClockMHz:     knownInt(handle.GetMaxClockInfo(nvml.CLOCK_SM)),
		DisplayActive:   known(display == nvml.FEATURE_ENABLED, displayCode),
		ECC:             eccCode == nvml.SUCCESS && ecc == nvml.FEATURE_ENABLED,
	}
	if s.hasCoreCount {
		p.Cores = known(handle.GetNumGpuCores())
	}
	return p
}

func busID(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

// numaNode is known only when the driver names exactly one node.
func numaNode(handle nvml.Device) gpu.Reading[int] {
	words, code := handle.GetMemoryAffinity(128, nvml.AFFINITY_SCOPE_NODE)
	node, count := 0, 0
	for i, word := range words {
		if word != 0 {
			node, count = i*bits.UintSize+bits.TrailingZeros(word), count+bits.OnesCount(word)
		}
	}
	if count != 1 {
		return gpu.Reading[int]{}
	}
	return known(node, code)
}

func readState(handle nvml.Device) gpu.State {
	utilization, utilizationCode := handle.GetUtilizationRates()
	mig, _, migCode := handle.GetMigMode()
	_, _, _, remapFailed, remapCode := handle.GetRemappedRows()
	state := gpu.State{
		MIG:            migCode == nvml.SUCCESS && mig == nvml.DEVICE_MIG_ENABLE,
		ComputeMode:    knownInt(handle.GetComputeMode()),
		Utilization:    knownInt(utilization.Gpu, utilizationCode),
		Celsius:        knownInt(handle.GetTemperature(nvml.TEMPERATURE_GPU)), // drivers 470 and 535 lack GetTemperatureV
		Milliwatts:     knownInt(handle.GetPowerUsage()),
		RemapFailed:    remapCode == nvml.SUCCESS && remapFailed,
		UncorrectedECC: known(handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)).Value,
	}
	if processes, code := handle.GetComputeRunningProcesses(); code == nvml.SUCCESS {
		state.Processes.Known = true
		for _, process := range processes {
			state.Processes.Value = append(state.Processes.Value, int(process.Pid))
		}
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}, {FieldId: nvml.FI_DEV_TOTAL_ENERGY_CONSUMPTION}}
	if handle.GetFieldValues(fields) == nvml.SUCCESS {
		state.RecoveryAction, state.Millijoules = int(fieldNumber(fields[0]).Value), fieldNumber(fields[1])
	}
	return state
}

// fieldNumber reads a field, each of which has a return code of its own.
func fieldNumber(field nvml.FieldValue) gpu.Reading[uint64] {
	code := nvml.Return(field.NvmlReturn)
	switch nvml.ValueType(field.ValueType) {
	case nvml.VALUE_TYPE_UNSIGNED_INT, nvml.VALUE_TYPE_SIGNED_INT:
		return known(uint64(binary.NativeEndian.Uint32(field.Value[:])), code)
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG, nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return known(binary.NativeEndian.Uint64(field.Value[:]), code)
	default:
		return gpu.Reading[uint64]{}
	}
}
