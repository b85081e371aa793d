// Package attribute is the table of the cuda.* attributes: the name, type and meaning of
// each, and how its value is read. The load report, the complexes and the reference page are
// all made from it, and no other code spells an attribute's name.
package attribute

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/gpu"
)

// Row is one attribute of a host or a card.
type Row[Subject any] struct {
	// Name is the full name of a host's attribute, or the part of a card's after its CardPrefix.
	Name string
	// Type is Grid Engine's. "-l Name=V" matches when "V Relation value" holds.
	Type, Relation string
	Meaning        string
	read           func(*Subject) value
}

// Host is what a host's attributes are read from.
type Host struct {
	Snapshot                      gpu.Snapshot
	Unusable, Drained, Unconfined int
	// Usable is unknown on a host that has never had a card.
	Usable gpu.Reading[int]
	// Withholds says that the host has less to give than it is counted for. It is unknown where Usable is.
	Withholds gpu.Reading[bool]
	// ByModel says that the host's queues carry its models, which a value of the host's would hide.
	ByModel        bool
	BadJobSettings bool
	Launcher       bool
	SlowStart      time.Duration
	// Confinement is one of the values below, or why jobs cannot be confined; "" where execd does not run the sensor.
	Confinement string
	// SiteDigest is that of the site file, if the host has one.
	SiteDigest string
	Observed   Observed
	// UsageLag is for how many seconds the usage records have been held up.
	UsageLag int
	Faulted  FaultedJobs
	// Ordered is the time of the latest Order that the host has carried out, in milliseconds since 1970, or 0.
	// It is unknown where execd does not run the sensor.
	Ordered gpu.Reading[uint64]
	// ConfinesLogins is unknown on a host without sshd or cards.
	ConfinesLogins gpu.Reading[bool]
}

// Observed sums up what hooks in observe mode have seen on a host.
type Observed struct {
	// Refused are the Jobs that would have been refused, and Unasked those that used cards which they had not asked for.
	Jobs, Refused, Unasked int
	// LatestUnasked names some of the latter, as in 17:alice/23:bob.
	LatestUnasked string
}

// The values of Confinement on a host that starts jobs.
const (
	ConfinementWorks   = "ok"
	ConfinementWaived  = "waived"
	ConfinementUntried = "untried"
)

const prefix = "cuda."

// CardPrefix returns what the names of a card's attributes begin with.
func CardPrefix(index int) string { return prefix + strconv.Itoa(index) + "." }

// IsOurs reports whether a complex has a name like those in the table.
func IsOurs(name string) bool { return strings.HasPrefix(name, prefix) }

// Relations, named for what a request means.
const (
	atLeast = "<="
	atMost  = ">="
	exactly = "=="
)

// The attributes of a host.
var (
	Cards = Row[Host]{prefix + "count", "INT", atLeast, "GPUs in the host, lost ones included; 0 when the driver cannot be read",
		func(h *Host) value { return number(len(h.Snapshot.Devices)) }}
	Error = Row[Host]{prefix + "error", "INT", exactly, "NVML's error code; 0 when all is well",
		func(h *Host) value { return number(firstFault(&h.Snapshot).Code) }}
	ErrorText = Row[Host]{prefix + "strerror", "RESTRING", exactly, "The error in words; `No_Error` when all is well",
		func(h *Host) value { return textValue(firstFault(&h.Snapshot).Text) }}
	Model = Row[Host]{prefix + "model", "CSTRING", exactly, "The model of every GPU, or `mixed`; matched without regard to case. This and the next two are absent on a host that is split by model",
		func(h *Host) value { return commonModel(h).when(!h.ByModel) }}
	Memory = Row[Host]{prefix + "mem", "MEMORY", atLeast, "The smallest GPU's memory as printed on the box (derived)",
		func(h *Host) value { return smallest(h, nominalMemory).when(!h.ByModel) }}
	Capability = Row[Host]{prefix + "cc", "DOUBLE", atLeast, "The lowest compute capability",
		func(h *Host) value { return lowestCapability(h).when(!h.ByModel) }}
	CUDAVersion = Row[Host]{prefix + "version", "INT", atLeast, "The newest CUDA that the driver runs: 12040 is 12.4",
		func(h *Host) value { return reading(h.Snapshot.CUDAVersion) }}
	Driver = Row[Host]{prefix + "driver", "RESTRING", exactly, "The driver's version",
		func(h *Host) value { return textValue(h.Snapshot.Driver) }}
	Healthy = Row[Host]{prefix + "healthy", "INT", atLeast, "Healthy GPUs in the host",
		func(h *Host) value { return count(h, func(d *gpu.Device) bool { return d.Unhealthy() == "" }) }}
	Slow = Row[Host]{prefix + "slow", "INT", atMost, "GPUs with a hardware slowdown that lasts; `-l cuda.slow=0` avoids their hosts",
		func(h *Host) value { return count(h, func(d *gpu.Device) bool { return d.Slow != "" }) }}
	MIG = Row[Host]{prefix + "mig", "INT", exactly, "GPUs with MIG on",
		func(h *Host) value {
			return count(h, func(d *gpu.Device) bool { return d.MIG }).when(len(h.Snapshot.Devices) > 0)
		}}
	Unusable = Row[Host]{prefix + "unusable", "INT", atMost, "GPUs that no job can be given: unhealthy, drained, closed to compute, in MIG mode on a host that hands out only whole GPUs or, where the hooks are in use, running a process without a grant; all while the driver cannot be read",
		func(h *Host) value { return number(h.Unusable) }}
	Usable = Row[Host]{prefix + "usable", "INT", atLeast, "Whole GPUs that are free or held by a job; the quota limits the host to these. Where it covers them, `cuda.usable.NAME` is the same for a model's count, a MIG profile or a queue",
		func(h *Host) value { return reading(h.Usable) }}
	Withholds = Row[Host]{prefix + "withholds", "INT", exactly, "1 while the host has less to give than its capacities say; `tend` keeps the quota to such hosts",
		func(h *Host) value { return boolean(h.Withholds.Value).when(h.Withholds.Known) }}
	BadJobSettings = Row[Host]{prefix + "badJobSettings", "INT", exactly, "1 while the `jobs` section of the host's configuration is broken, and the hooks refuse GPU jobs; absent otherwise",
		func(h *Host) value { return number(1).when(h.BadJobSettings) }}
	Hardware = Row[Host]{prefix + "cards", "RESTRING", exactly, "Each run of like GPUs with its length, MiB on the box and to be had, capability, and `m1` if MIG is on, as in `v1/Tesla_T4:n2:s16384:a15110:c75`", hardwareValue}
	Profiles = Row[Host]{prefix + "profiles", "RESTRING", exactly, "The number of MIG instances of each profile, as in `v1/1g.10gb:n7`; absent if none", profilesValue}
	Drained  = Row[Host]{prefix + "drained", "INT", atMost, "Healthy GPUs that an administrator has drained",
		func(h *Host) value { return number(h.Drained) }}
	Ordered = Row[Host]{prefix + "ordered", "RESTRING", exactly, "The time of the latest `drain` or `resume` from another host that this one has carried out, in milliseconds since 1970, or 0",
		func(h *Host) value { return reading(h.Ordered) }}
	Unconfined = Row[Host]{prefix + "unconfined", "INT", atMost, "Running jobs that the hooks should have confined to their GPUs, and that are not",
		func(h *Host) value { return number(h.Unconfined) }}
	Confinement = Row[Host]{prefix + "confinement", "RESTRING", exactly, "`ok` if jobs can be confined, `waived` if they are not and the configuration allows that, `untried` until the host has had cards, and else why they cannot",
		func(h *Host) value { return textValue(escape(h.Confinement)) }}
	Launcher = Row[Host]{prefix + "hook", "INT", exactly, "1 if `gpusensor-hook` is installed beside the program",
		func(h *Host) value { return boolean(h.Launcher) }}
	Logins = Row[Host]{prefix + "logins", "INT", exactly, "1 if sshd runs the PAM line that confines logins; absent without sshd or cards",
		func(h *Host) value { return boolean(h.ConfinesLogins.Value).when(h.ConfinesLogins.Known) }}
	SlowStart = Row[Host]{prefix + "slowStart", "DOUBLE", atMost, "Seconds that the driver took to start for the sensor; absent if under 2",
		func(h *Host) value { return tenths(int(h.SlowStart.Milliseconds() / 100)).when(h.SlowStart > 0) }}
	SiteFile = Row[Host]{prefix + "site", "RESTRING", exactly, "A checksum of the host's site file; absent if it has none",
		func(h *Host) value { return textValue(h.SiteDigest) }}
	ObservedJobs = Row[Host]{prefix + "observed", "INT", atLeast, "Jobs that hooks in observe mode have seen; this and the next three are absent if none",
		func(h *Host) value { return number(h.Observed.Jobs).when(h.Observed.Jobs > 0) }}
	WouldRefuse = Row[Host]{prefix + "wouldRefuse", "INT", atMost, "Of those, the jobs that would have been refused",
		func(h *Host) value { return number(h.Observed.Refused).when(h.Observed.Jobs > 0) }}
	Unasked = Row[Host]{prefix + "unasked", "INT", atMost, "Of those, the jobs that used cards which they had not asked for",
		func(h *Host) value { return number(h.Observed.Unasked).when(h.Observed.Jobs > 0) }}
	UnaskedJobs = Row[Host]{prefix + "unaskedJobs", "RESTRING", exactly, "The latest of these with their users, as in `17:alice/23:bob`",
		func(h *Host) value { return textValue(h.Observed.LatestUnasked) }}
	TaskFaults = Row[Host]{prefix + "taskFaults", "RESTRING", exactly, "While the host has parallel jobs of other master hosts: the time in ms, then those whose cards have failed",
		func(h *Host) value { return h.Faulted.value() }}
	UsageLag = Row[Host]{prefix + "usageLag", "INT", atMost, "Seconds for which usage records have not reached the shared folder; absent while they do",
		func(h *Host) value { return number(h.UsageLag).when(h.UsageLag > 0) }}
)

// OfHost lists them in the order of the report.
var OfHost = []Row[Host]{
	Cards, Error, ErrorText, Model, Memory, Capability, CUDAVersion, Driver, Healthy, Slow, MIG,
	Unusable, Drained, Ordered, Unconfined, Confinement, Launcher, Logins, SlowStart,
	SiteFile, ObservedJobs, WouldRefuse, Unasked, UnaskedJobs, TaskFaults, UsageLag,
	Usable, Withholds, Hardware, Profiles, BadJobSettings}

// Pinned are those that setup copies into complex_values, because "qsub -w e" looks only there.
var Pinned = []Row[Host]{Model, Memory, Capability}

// The attributes of a card that are read back from qmaster.
var (
	CardName  = Row[gpu.Device]{"name", "RESTRING", exactly, "Model", func(d *gpu.Device) value { return textValue(d.Name) }}
	CardUUID  = Row[gpu.Device]{"uuid", "RESTRING", exactly, "The GPU's UUID", func(d *gpu.Device) value { return textValue(d.UUID) }}
	CardMajor = Row[gpu.Device]{"major", "INT", atLeast, "Compute capability, before the point",
		func(d *gpu.Device) value { return reading(d.CapabilityMajor) }}
	CardMinor = Row[gpu.Device]{"minor", "INT", atLeast, "Compute capability, after the point",
		func(d *gpu.Device) value { return reading(d.CapabilityMinor) }}
	CardTotal = Row[gpu.Device]{"totalGlobalMem", "MEMORY", atLeast, "Memory less the driver's reserve (approximate on driver 470, which does not tell the reserve)", globalMemory}
	CardFree  = Row[gpu.Device]{"freeMem", "MEMORY", atLeast, "Free memory", func(d *gpu.Device) value { return reading(d.FreeBytes) }}
	CardUsed  = Row[gpu.Device]{"usedMem", "MEMORY", atMost, "Memory in use (on driver 470 with the driver's reserve)",
		func(d *gpu.Device) value { return reading(d.UsedBytes) }}
	CardUtilization = Row[gpu.Device]{"util", "INT", atMost, "Utilisation of its busiest engine in percent; while a job holds it, the mean since the last report",
		func(d *gpu.Device) value { return reading(d.Utilization) }}
	CardProcesses = Row[gpu.Device]{"procs", "INT", atMost, "Compute and graphics processes and MPS clients, apart from residents",
		func(d *gpu.Device) value { return number(len(d.Processes.Value)).when(d.Processes.Known) }}
	CardHealthy = Row[gpu.Device]{"healthy", "INT", exactly, "1 if healthy, else 0", func(d *gpu.Device) value { return boolean(d.Unhealthy() == "") }}
)

// Classic are the attributes of a card that cuda_sensor.c reports.
var Classic = []Row[gpu.Device]{
	CardName, CardMajor, CardMinor,
	CardTotal,
	{"sharedMemPerBlock", "MEMORY", atLeast, "Shared memory for a block (derived)", fixedFigure(49152)},
	{"regsPerBlock", "INT", atLeast, "Registers for a block (derived)", registersPerBlock},
	{"warpSize", "INT", exactly, "Threads in a warp (derived)", fixedFigure(32)},
	{"memPitch", "MEMORY", atLeast, "Largest pitch of a memory copy (derived)", fixedFigure(2147483647)},
	{"maxThreadsPerBlock", "INT", atLeast, "Threads in a block (derived)", fixedFigure(1024)},
	{"maxThreadsDim", "INT", atLeast, "Largest first dimension of a block (derived)", fixedFigure(1024)},
	{"maxGridSize", "INT", atLeast, "Largest first dimension of a grid (derived)", fixedFigure(2147483647)},
	{"totalConstMem", "MEMORY", atLeast, "Constant memory (derived)", fixedFigure(65536)},
	{"clockRate", "INT", atLeast, "Highest SM clock in kHz (approximate: above CUDA's figure on GeForce cards)", clockRate},
	{"textureAlignment", "MEMORY", exactly, "Alignment of textures (derived)", fixedFigure(512)},
	{"deviceOverlap", "INT", exactly, "1 if copies can overlap kernels (derived)", fixedFigure(1)},
	{"multiProcessorCount", "INT", atLeast, "SMs (derived from the core count; absent on driver 470 and with MIG on)", multiprocessors},
	{"kernelExecTimeoutEnabled", "INT", exactly, "1 if kernels have a time limit (approximate: 1 if a display is active)",
		func(d *gpu.Device) value { return boolean(d.DisplayActive.Value).when(d.DisplayActive.Known) }},
	{"integrated", "INT", exactly, "1 if the GPU shares the host's memory (derived)", integrated},
	{"canMapHostMemory", "INT", exactly, "1 if host memory can be mapped (derived)", fixedFigure(1)},
	{"computeMode", "INT", exactly, "0 default, 2 prohibited, 3 one process at a time",
		func(d *gpu.Device) value { return reading(d.ComputeMode) }},
}

// Live are the other attributes of a card.
var Live = []Row[gpu.Device]{
	CardUUID,
	CardFree,
	CardUsed,
	CardUtilization,
	{"temperature", "INT", atMost, "Temperature in °C", func(d *gpu.Device) value { return reading(d.Celsius) }},
	{"power", "DOUBLE", atMost, "Power draw in W",
		func(d *gpu.Device) value { return tenths((d.Milliwatts.Value + 50) / 100).when(d.Milliwatts.Known) }},
	CardProcesses,
	CardHealthy,
}

// IsPinned reports whether one of the Pinned has that name.
func IsPinned(name string) bool {
	return slices.ContainsFunc(Pinned, func(row Row[Host]) bool { return row.Name == name })
}
