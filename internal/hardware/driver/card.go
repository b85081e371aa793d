package driver

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hardware/driver/caps"
)

// card is one GPU of a session. Its handle is nil while it is lost.
type card struct {
	handle nvml.Device
	// eventHandle is kept while the card is lost, since the event that says why may come later.
	eventHandle nvml.Device
	mig         bool
	// onFabric is cleared once the card has said that it has no NVSwitch fabric.
	onFabric  bool
	capMinors caps.Minors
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
	state = s.readState(handle)
	if c.handle == nil {
		c.onFabric = s.hasFabricInfo
	}
	if c.onFabric {
		state.FabricDown, c.onFabric = fabricDown(handle)
	}
	state.FreeBytes = known(memory.Free, code)
	state.UsedBytes = known(memory.Used, code)
	if c.handle != nil && c.mig == state.MIG && c.UUID != "" {
		return state, false
	}
	*c = card{handle: handle, eventHandle: handle, mig: state.MIG, onFabric: c.onFabric, Properties: s.describe(handle)}
	c.TotalBytes = known(memory.Total, code)
	c.ReservedBytes = memory.Reserved
	c.UsesHostMemory = code == nvml.ERROR_NOT_SUPPORTED
	s.registerEvents(handle)
	return state, true
}

// registerEvents subscribes to the events that the card supports: drivers before 565 refuse
// the event of an unavailable GPU, and some cards have no events at all.
func (s *session) registerEvents(handle nvml.Device) {
	if s.events == nil {
		return
	}
	if handle.RegisterEvents(nvml.EventTypeXidCriticalError|nvml.EventTypeGpuUnavailableError, s.events) != nvml.SUCCESS {
		_ = handle.RegisterEvents(nvml.EventTypeXidCriticalError, s.events)
	}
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

// numaNode is known only when the driver names exactly one NUMA node that has CPUs. A GB200
// also names the NUMA nodes of its own memory.
func numaNode(handle nvml.Device) gpu.Reading[int] {
	words, code := handle.GetMemoryAffinity(128, nvml.AFFINITY_SCOPE_NODE)
	var nodes []int
	for i, word := range words {
		for ; word != 0; word &= word - 1 {
			nodes = append(nodes, i*bits.UintSize+bits.TrailingZeros(word))
		}
	}
	if len(nodes) > 1 {
		nodes = slices.DeleteFunc(nodes, func(node int) bool { return !cpus.NodeHasCPUs(node) })
	}
	if len(nodes) != 1 {
		return gpu.Reading[int]{}
	}
	return known(nodes[0], code)
}

func (s *session) readState(handle nvml.Device) gpu.State {
	utilization, utilizationCode := handle.GetUtilizationRates()
	celsius, celsiusCode := handle.GetTemperature(nvml.TEMPERATURE_GPU) // drivers 470 and 535 lack GetTemperatureV
	milliwatts, powerCode := handle.GetPowerUsage()
	uncorrected, eccCode := handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	mig, _, migCode := handle.GetMigMode()
	_, _, _, remapFailed, remapCode := handle.GetRemappedRows()
	state := gpu.State{
		MIG:            migCode == nvml.SUCCESS && mig == nvml.DEVICE_MIG_ENABLE,
		ComputeMode:    knownInt(handle.GetComputeMode()),
		Utilization:    knownInt(utilization.Gpu, utilizationCode),
		Celsius:        knownInt(celsius, celsiusCode),
		Milliwatts:     knownInt(milliwatts, powerCode),
		RemapFailed:    remapCode == nvml.SUCCESS && remapFailed,
		UncorrectedECC: known(uncorrected, eccCode).Value,
		Failing:        failing(utilizationCode, celsiusCode, eccCode, powerCode),
	}
	state.Processes, state.ProcessBytes = s.processes(handle)
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}, {FieldId: nvml.FI_DEV_TOTAL_ENERGY_CONSUMPTION}}
	if handle.GetFieldValues(fields) == nvml.SUCCESS {
		state.RecoveryAction = int(fieldNumber(fields[0]).Value)
		state.Millijoules = fieldNumber(fields[1])
	}
	return state
}

// failing returns the fault that the return codes of a card's readings show, if any. A single
// UNKNOWN is not one: some boards return it for a sensor that they lack.
func failing(codes ...nvml.Return) gpu.Fault {
	unknown := 0
	for _, code := range codes {
		if code == nvml.ERROR_UNKNOWN {
			unknown++
		}
		if code == nvml.ERROR_GPU_IS_LOST || code == nvml.ERROR_RESET_REQUIRED || unknown > 1 {
			return fault(code)
		}
	}
	return gpu.Fault{}
}

// fabricDown returns why the card has not joined its fabric, or "", and whether it may have one.
func fabricDown(handle nvml.Device) (reason string, onFabric bool) {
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
