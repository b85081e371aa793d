// Package sensor turns a gpu.Snapshot into a Grid Engine load report and speaks the
// load sensor protocol.
package sensor

import (
	"strconv"

	"gpusensor/gpu"
)

// Options choose the attributes. The zero Options choose all.
type Options struct {
	NoClassic bool // leave out the per-GPU attributes of cuda_sensor.c
	NoLive    bool // leave out the other per-GPU attributes
}

// Attribute describes one load value and the complex that it needs.
type Attribute struct {
	Name     string
	Type     string // Grid Engine's type, such as MEMORY
	Relation string // "-l Name=V" matches a host when "V Relation value" holds
	Meaning  string
}

// Attributes lists the host's attributes, then those of each of the first devices GPUs.
func Attributes(devices int, options Options) []Attribute {
	var all []Attribute
	for _, r := range hostRows {
		all = append(all, Attribute{"cuda." + r.name, r.kind, r.relation, r.meaning})
	}
	for n := range devices {
		for _, rows := range options.deviceGroups() {
			for _, r := range rows {
				all = append(all, Attribute{devicePrefix(n) + r.name, r.kind, r.relation, r.meaning})
			}
		}
	}
	return all
}

func devicePrefix(n int) string { return "cuda." + strconv.Itoa(n) + "." }

func (o Options) deviceGroups() [][]row[gpu.Device] {
	var groups [][]row[gpu.Device]
	if !o.NoClassic {
		groups = append(groups, classicRows)
	}
	if !o.NoLive {
		groups = append(groups, liveRows)
	}
	return groups
}

// row is one attribute of a host or a GPU. The report, the complexes and the reference
// page are all made from these rows.
type row[Subject any] struct {
	name, kind, relation, meaning string
	read                          func(*Subject) value
}

// Relations, named for what a request means.
const (
	atLeast = "<="
	atMost  = ">="
	exactly = "=="
)

var hostRows = []row[Report]{
	{"count", "INT", atLeast, "GPUs in the host, lost ones included; 0 when the driver cannot be read",
		func(r *Report) value { return number(len(r.Snapshot.Devices)) }},
	{"error", "INT", exactly, "NVML's error code; 0 when all is well",
		func(r *Report) value { return number(firstFault(&r.Snapshot).Code) }},
	{"strerror", "RESTRING", exactly, "The error in words; `No_Error` when all is well",
		func(r *Report) value { return words(firstFault(&r.Snapshot).Text) }},
	{"model", "CSTRING", exactly, "The model of every GPU, or `mixed`; matched without regard to case", commonModel},
	{"mem", "MEMORY", atLeast, "The smallest GPU's memory as printed on the box (derived)",
		func(r *Report) value { return smallest(r, boxMemory) }},
	{"cc", "DOUBLE", atLeast, "The lowest compute capability", lowestCapability},
	{"version", "INT", atLeast, "The newest CUDA that the driver runs: 12040 is 12.4",
		func(r *Report) value { return reading(r.Snapshot.CUDAVersion) }},
	{"driver", "RESTRING", exactly, "The driver's version",
		func(r *Report) value { return words(r.Snapshot.Driver) }},
	{"healthy", "INT", atLeast, "Healthy GPUs in the host",
		func(r *Report) value { return count(r, func(d *gpu.Device) bool { return d.Unhealthy() == "" }) }},
	{"mig", "INT", exactly, "GPUs with MIG on",
		func(r *Report) value {
			return count(r, func(d *gpu.Device) bool { return d.MIG }).when(len(r.Snapshot.Devices) > 0)
		}},
	{"unusable", "INT", atMost, "GPUs that no job can be given: unhealthy, drained, closed to compute, in MIG mode on a host that has a capacity or, where the hooks are in use, running a process without a grant; all while the driver cannot be read",
		func(r *Report) value { return number(r.Unusable) }},
	{"unconfined", "INT", atMost, "Running jobs that the hooks should have confined to their GPUs, and that are not",
		func(r *Report) value { return number(r.Unconfined) }},
	{"hook", "INT", exactly, "1 if `gpusensor-hook` is installed beside the program",
		func(r *Report) value { return truth(r.Launcher) }},
	{"slowStart", "DOUBLE", atMost, "Seconds that the driver took to start for the sensor; absent if under 2",
		func(r *Report) value { return tenths(int(r.SlowStart.Milliseconds() / 100)).when(r.SlowStart > 0) }},
}

var classicRows = []row[gpu.Device]{
	{"name", "RESTRING", exactly, "Model", func(d *gpu.Device) value { return words(d.Name) }},
	{"major", "INT", atLeast, "Compute capability, before the point",
		func(d *gpu.Device) value { return reading(d.CapabilityMajor) }},
	{"minor", "INT", atLeast, "Compute capability, after the point",
		func(d *gpu.Device) value { return reading(d.CapabilityMinor) }},
	{"totalGlobalMem", "MEMORY", atLeast, "Memory less the driver's reserve (approximate on driver 470, which does not tell the reserve)", globalMemory},
	{"sharedMemPerBlock", "MEMORY", atLeast, "Shared memory for a block (derived)", architectural(49152)},
	{"regsPerBlock", "INT", atLeast, "Registers for a block (derived)", registersPerBlock},
	{"warpSize", "INT", exactly, "Threads in a warp (derived)", architectural(32)},
	{"memPitch", "MEMORY", atLeast, "Largest pitch of a memory copy (derived)", architectural(2147483647)},
	{"maxThreadsPerBlock", "INT", atLeast, "Threads in a block (derived)", architectural(1024)},
	{"maxThreadsDim", "INT", atLeast, "Largest first dimension of a block (derived)", architectural(1024)},
	{"maxGridSize", "INT", atLeast, "Largest first dimension of a grid (derived)", architectural(2147483647)},
	{"totalConstMem", "MEMORY", atLeast, "Constant memory (derived)", architectural(65536)},
	{"clockRate", "INT", atLeast, "Highest SM clock in kHz (approximate: above CUDA's figure on GeForce cards)", clockRate},
	{"textureAlignment", "MEMORY", exactly, "Alignment of textures (derived)", architectural(512)},
	{"deviceOverlap", "INT", exactly, "1 if copies can overlap kernels (derived)", architectural(1)},
	{"multiProcessorCount", "INT", atLeast, "SMs (derived from the core count; absent on driver 470 and with MIG on)", multiprocessors},
	{"kernelExecTimeoutEnabled", "INT", exactly, "1 if kernels have a time limit (approximate: 1 if a display is active)",
		func(d *gpu.Device) value { return truth(d.DisplayActive.Value).when(d.DisplayActive.Known) }},
	{"integrated", "INT", exactly, "1 if the GPU shares the host's memory (derived)", integrated},
	{"canMapHostMemory", "INT", exactly, "1 if host memory can be mapped (derived)", architectural(1)},
	{"computeMode", "INT", exactly, "0 default, 2 prohibited, 3 one process at a time",
		func(d *gpu.Device) value { return reading(d.ComputeMode) }},
}

var liveRows = []row[gpu.Device]{
	{"uuid", "RESTRING", exactly, "The GPU's UUID", func(d *gpu.Device) value { return words(d.UUID) }},
	{"freeMem", "MEMORY", atLeast, "Free memory", func(d *gpu.Device) value { return reading(d.FreeBytes) }},
	{"usedMem", "MEMORY", atMost, "Memory in use (on driver 470 with the driver's reserve)",
		func(d *gpu.Device) value { return reading(d.UsedBytes) }},
	{"util", "INT", atMost, "Utilisation in percent", func(d *gpu.Device) value { return reading(d.Utilization) }},
	{"temperature", "INT", atMost, "Temperature in °C", func(d *gpu.Device) value { return reading(d.Celsius) }},
	{"power", "DOUBLE", atMost, "Power draw in W",
		func(d *gpu.Device) value { return tenths((d.Milliwatts.Value + 50) / 100).when(d.Milliwatts.Known) }},
	{"procs", "INT", atMost, "Compute processes",
		func(d *gpu.Device) value { return number(len(d.Processes.Value)).when(d.Processes.Known) }},
	{"healthy", "INT", exactly, "1 if healthy, else 0", func(d *gpu.Device) value { return truth(d.Unhealthy() == "") }},
}
