package driver

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/prometheus/procfs"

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
	slowdown  slowdown
	// last is the latest listing of its processes, and lastBytes the memory that was in use then.
	last      listing
	lastBytes gpu.Reading[uint64]
	instances []instance
	gpu.Properties
}

// readCard returns a GPU's state, and whether its properties may have changed. Unless it
// is to be thorough, it leaves out calls whose answers follow from the others'.
func (s *session) readCard(index int, thorough bool) (state gpu.State, described bool) {
	c := &s.cards[index]
	handle := c.handle
	if handle == nil {
		var code nvml.Return
		if handle, code = nvml.DeviceGetHandleByIndex(index); code != nvml.SUCCESS {
			return gpu.State{Lost: fault(code)}, false
		}
	}
	memory, code := s.memory(handle)
	if isLost(code) {
		c.handle = nil
		return gpu.State{Lost: fault(code)}, false
	}
	state, rates := readState(handle)
	// A card has no utilisation while MIG is on.
	if thorough || c.handle == nil || c.mig || !rates.Known {
		mig, _, code := handle.GetMigMode()
		state.MIG = code == nvml.SUCCESS && mig == nvml.DEVICE_MIG_ENABLE
	}
	isNew := c.handle == nil || c.mig != state.MIG || c.UUID == ""
	if isNew {
		*c = card{handle: handle, eventHandle: handle, mig: state.MIG, onFabric: s.hasFabricInfo, slowdown: c.slowdown}
		s.registerEvents(handle)
	}
	if described = isNew || thorough; described {
		c.Properties = s.describe(handle)
		c.TotalBytes, c.ReservedBytes = known(memory.Total, code), known(memory.Reserved, code).Value
		if c.UsesHostMemory = code == nvml.ERROR_NOT_SUPPORTED; c.UsesHostMemory {
			c.TotalBytes, _ = hostMemory()
		}
	}
	// A display comes and goes, and shows by a desktop's processes or by the memory that it reads.
	if !described && (c.DisplayActive.Value || !c.last.onlyCompute || rates.Value.Memory > 0) {
		display := displayActive(handle)
		described, c.DisplayActive = display != c.DisplayActive, display
	}
	state.FabricDown = s.fabricDown(c)
	c.slowdown.note(s.slowdownCause(handle), s.readAt)
	state.Slow = c.slowdown.lasting
	s.readUse(c, &state, known(memory.Used, code), rates.Value.Gpu > 0, thorough)
	state.Utilization = c.utilization(rates)
	if state.FreeBytes = known(memory.Free, code); c.UsesHostMemory {
		_, state.FreeBytes = hostMemory()
	}
	return state, described
}

// isLost judges the answer to the call for a card's memory. Every card gives one, if only
// NOT_SUPPORTED. One that fell off the bus says GPU_IS_LOST or, as often, UNKNOWN.
func isLost(code nvml.Return) bool {
	return code != nvml.SUCCESS && code != nvml.ERROR_NOT_SUPPORTED && code != nvml.ERROR_NO_PERMISSION
}

// readUse fills in the card's processes and the memory in use. No process comes without taking
// some, so while that stays the same, lists that were empty are not read again.
func (s *session) readUse(c *card, state *gpu.State, used gpu.Reading[uint64], works, thorough bool) {
	onlyCompute := !thorough && c.last.onlyCompute && used.Known && used == c.lastBytes
	found := s.list(c.handle, onlyCompute)
	if onlyCompute {
		found.hidesMPSClients = c.last.hidesMPSClients
	}
	c.last, c.lastBytes = found, used
	s.fillUse(c, state, works)
}

// fillUse is readUse from the card's latest listing.
func (s *session) fillUse(c *card, state *gpu.State, works bool) {
	rest, residents := c.last.withoutResidents(s.identities.of, c.DisplayActive.Value, works)
	state.Processes, state.ProcessBytes = rest.ids()
	state.Residents, state.UsedBytes = residents, c.lastBytes
	if c.UsesHostMemory {
		lacksSize := func(p listed) bool { return p.bytes == 0 }
		state.UsedBytes.Known = c.last.complete && !slices.ContainsFunc(c.last.processes, lacksSize)
		for _, process := range c.last.processes {
			state.UsedBytes.Value += process.bytes
		}
	}
}

func hostMemory() (total, available gpu.Reading[uint64]) {
	files, err := procfs.NewDefaultFS()
	if err != nil {
		return total, available
	}
	info, err := files.Meminfo()
	if err != nil || info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return total, available
	}
	return gpu.Known(*info.MemTotalBytes), gpu.Known(*info.MemAvailableBytes)
}

// registerEvents subscribes to the events that the card supports: drivers before 565 refuse
// the event of an unavailable GPU, and some cards have no events at all.
func (s *session) registerEvents(handle nvml.Device) {
	if s.events == nil {
		return
	}
	const faults = nvml.EventTypeXidCriticalError | nvml.EventTypeGpuUnavailableError
	if handle.RegisterEvents(faults, s.events) != nvml.SUCCESS {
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
		DisplayActive:   displayActive(handle),
		ECC:             eccCode == nvml.SUCCESS && ecc == nvml.FEATURE_ENABLED,
	}
	if s.hasCoreCount {
		p.Cores = known(handle.GetNumGpuCores())
	}
	return p
}

func displayActive(handle nvml.Device) gpu.Reading[bool] {
	display, code := handle.GetDisplayActive()
	return known(display == nvml.FEATURE_ENABLED, code)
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

// readState also returns the rates that the card's utilisation is worked out from.
func readState(handle nvml.Device) (gpu.State, gpu.Reading[nvml.Utilization]) {
	rates, ratesCode := handle.GetUtilizationRates()
	celsius, celsiusCode := handle.GetTemperature(nvml.TEMPERATURE_GPU) // drivers 470 and 535 lack GetTemperatureV
	milliwatts, powerCode := handle.GetPowerUsage()
	uncorrected, eccCode := handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	_, _, _, remapFailed, remapCode := handle.GetRemappedRows()
	state := gpu.State{
		ComputeMode:    knownInt(handle.GetComputeMode()),
		Celsius:        knownInt(celsius, celsiusCode),
		Milliwatts:     knownInt(milliwatts, powerCode),
		RemapFailed:    remapCode == nvml.SUCCESS && remapFailed,
		UncorrectedECC: known(uncorrected, eccCode).Value,
		Failing:        failing(ratesCode, celsiusCode, eccCode, powerCode),
	}
	fields := []nvml.FieldValue{
		{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}, {FieldId: nvml.FI_DEV_TOTAL_ENERGY_CONSUMPTION},
		{FieldId: nvml.FI_DEV_ECC_SBE_VOL_TOTAL},
	}
	if handle.GetFieldValues(fields) == nvml.SUCCESS {
		state.RecoveryAction = int(fieldNumber(fields[0]).Value)
		state.Millijoules, state.CorrectedECC = fieldNumber(fields[1]), fieldNumber(fields[2])
	}
	return state, known(rates, ratesCode)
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

// fieldNumber reads a field, each of which has a return code of its own.
func fieldNumber(field nvml.FieldValue) gpu.Reading[uint64] {
	if nvml.Return(field.NvmlReturn) != nvml.SUCCESS {
		return gpu.Reading[uint64]{}
	}
	return wholeNumber(nvml.ValueType(field.ValueType), field.Value)
}

// wholeNumber reads one of NVML's unions.
func wholeNumber(kind nvml.ValueType, value [8]byte) gpu.Reading[uint64] {
	switch kind {
	case nvml.VALUE_TYPE_UNSIGNED_INT, nvml.VALUE_TYPE_SIGNED_INT:
		return gpu.Known(uint64(binary.NativeEndian.Uint32(value[:])))
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG, nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return gpu.Known(binary.NativeEndian.Uint64(value[:]))
	default:
		return gpu.Reading[uint64]{}
	}
}
