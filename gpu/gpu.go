// Package gpu describes a host's NVIDIA GPUs as plain data.
//
// Later releases may add fields to its structs: use keyed literals.
package gpu

// Snapshot is what the driver said about a host at one moment.
type Snapshot struct {
	Driver string `yaml:"driver,omitempty"`
	// CUDAVersion is the newest CUDA that the driver runs: 12040 for 12.4.
	CUDAVersion Reading[int] `yaml:"cuda_version,omitempty"`
	// CapsMajor is the major number of the device nodes in /dev/nvidia-caps. It is read only
	// once a GPU has MIG on.
	CapsMajor Reading[int] `yaml:"caps_major,omitempty"`
	// Fault is set when the driver as a whole could not be read.
	Fault Fault `yaml:"fault,omitempty"`
	// Devices are in NVML's order, which is PCI order. A lost GPU keeps its place.
	Devices []Device `yaml:"gpus"`
}

// Fault is an NVML return code with its explanation. The zero Fault means all is well.
type Fault struct {
	Code int    `yaml:"code"`
	Text string `yaml:"text"`
}

// Device is one physical GPU.
type Device struct {
	Properties `yaml:",inline"`
	State      `yaml:",inline"`
	// NVLinks[i] is the number of NVLinks to GPU i, and PCIe[i] the path to it,
	// named as by "nvidia-smi topo -m". Both are empty when they were not read.
	NVLinks []int    `yaml:"nvlinks,omitempty,flow"`
	PCIe    []string `yaml:"pcie,omitempty,flow"`
}

// Properties are the facts about a GPU that do not change while its driver is loaded.
type Properties struct {
	Name  string `yaml:"name,omitempty"`
	UUID  string `yaml:"uuid,omitempty"`
	BusID string `yaml:"bus_id,omitempty"`
	// DeviceMinor is the N of /dev/nvidiaN.
	DeviceMinor     Reading[int]    `yaml:"device_minor,omitempty"`
	NUMANode        Reading[int]    `yaml:"numa_node,omitempty"`
	CapabilityMajor Reading[int]    `yaml:"capability_major,omitempty"`
	CapabilityMinor Reading[int]    `yaml:"capability_minor,omitempty"`
	Cores           Reading[int]    `yaml:"cores,omitempty"`
	MaxClockMHz     Reading[int]    `yaml:"max_clock_mhz,omitempty"`
	DisplayActive   Reading[bool]   `yaml:"display_active,omitempty"`
	TotalBytes      Reading[uint64] `yaml:"total_bytes,omitempty"`
	ReservedBytes   uint64          `yaml:"reserved_bytes,omitempty"`
	ECC             bool            `yaml:"ecc,omitempty"`
	// UsesHostMemory is set for a GPU that has no memory of its own. TotalBytes and FreeBytes
	// are then the host's, and UsedBytes is what the GPU's processes have of it.
	UsesHostMemory bool `yaml:"uses_host_memory,omitempty"`
}

// State is what changes about a GPU from one snapshot to the next.
type State struct {
	// Lost is set when the GPU no longer answers.
	Lost        Fault           `yaml:"lost,omitempty"`
	MIG         bool            `yaml:"mig,omitempty"`
	ComputeMode Reading[int]    `yaml:"compute_mode,omitempty"`
	FreeBytes   Reading[uint64] `yaml:"free_bytes,omitempty"`
	UsedBytes   Reading[uint64] `yaml:"used_bytes,omitempty"`
	// Utilization is that of the busiest of the GPU's cores, encoder, decoder and memory. The
	// memory does not count while a display is active, which reads it all the time.
	Utilization Reading[int] `yaml:"utilization_percent,omitempty"`
	Celsius     Reading[int] `yaml:"celsius,omitempty"`
	Milliwatts  Reading[int] `yaml:"milliwatts,omitempty"`
	// Millijoules is the energy used since the driver was loaded.
	Millijoules Reading[uint64] `yaml:"millijoules,omitempty"`
	// Processes are the ids of the compute and graphics processes and the MPS clients on the GPU,
	// apart from the Residents. For root they include those on its MIG instances.
	Processes Reading[[]int] `yaml:"processes,omitempty,flow"`
	// ProcessBytes[i] is the memory that Processes.Value[i] uses on the GPU, or 0 if the driver
	// does not tell. It is nil if the driver tells it for none.
	ProcessBytes []uint64 `yaml:"process_bytes,omitempty,flow"`
	// Residents are the processes that belong to the host, and leave the GPU free for a job.
	Residents []Resident `yaml:"residents,omitempty"`
	// Slow is the cause of a hardware slowdown that lasts: "power brake", "heat" or "hardware
	// slowdown". A slow GPU is still healthy.
	Slow           string `yaml:"slow,omitempty"`
	RemapFailed    bool   `yaml:"row_remap_failed,omitempty"`
	UncorrectedECC uint64 `yaml:"uncorrected_ecc,omitempty"`
	// CorrectedECC counts, as UncorrectedECC does, the errors since the driver was loaded.
	CorrectedECC Reading[uint64] `yaml:"corrected_ecc,omitempty"`
	// RecoveryAction is NVML's nvmlDeviceGpuRecoveryAction_t; 0 is none.
	RecoveryAction int `yaml:"recovery_action,omitempty"`
	// HardwareXID is the XID of a hardware fault that has not been cleared.
	HardwareXID int `yaml:"hardware_xid,omitempty"`
	// Unavailable is set when the driver has reported the GPU unavailable, until that is cleared.
	Unavailable bool `yaml:"unavailable,omitempty"`
	// Failing is set when the GPU's memory can be read but other readings fail, which
	// means that it needs a reset.
	Failing Fault `yaml:"failing,omitempty"`
	// FabricDown says why the GPU has not joined its NVSwitch fabric; CUDA fails until it has.
	FabricDown string `yaml:"fabric_down,omitempty"`
	// Instances are the MIG instances that the reader may see, in NVML's order. If one cannot
	// be read, it is left out and Failing is set.
	Instances []Instance `yaml:"mig_instances,omitempty"`
}

// Resident is a process of a desktop, an MPS server, a monitoring agent or a program that the site names.
type Resident struct {
	PID  int    `yaml:"pid"`
	Name string `yaml:"name"`
	// Bytes is its memory on the GPU, or 0 if the driver does not tell.
	Bytes uint64 `yaml:"bytes,omitempty"`
	// Desktop says that it draws with the GPU, which shows as utilisation.
	Desktop bool `yaml:"desktop,omitempty"`
}

// Instance is a part of a GPU that has MIG on. CUDA treats it as a device of its own.
type Instance struct {
	// UUID begins with "MIG-".
	UUID string `yaml:"uuid"`
	// Profile is named as by nvidia-smi: "1g.10gb", "1g.10gb+me" or "1c.3g.40gb".
	Profile string `yaml:"profile"`
	// GPUInstance and ComputeInstance are NVML's ids. Instances of a GPU that have the same
	// GPUInstance share their memory.
	GPUInstance     int `yaml:"gpu_instance"`
	ComputeInstance int `yaml:"compute_instance"`
	// CapMinors are the N of the two /dev/nvidia-caps/nvidia-capN that give access to it: that
	// of its GPU instance, then that of its compute instance. It is nil if they are unknown.
	CapMinors []int `yaml:"cap_minors,omitempty,flow"`
	// TotalBytes and UsedBytes are those of its GPU instance. See [Instance.Memory] for its own part.
	TotalBytes Reading[uint64] `yaml:"total_bytes,omitempty"`
	UsedBytes  Reading[uint64] `yaml:"used_bytes,omitempty"`
	// Processes and ProcessBytes are as in [State].
	Processes    Reading[[]int] `yaml:"processes,omitempty,flow"`
	ProcessBytes []uint64       `yaml:"process_bytes,omitempty,flow"`
}

// HasMIG reports whether any GPU has MIG switched on.
func (s Snapshot) HasMIG() bool {
	for i := range s.Devices {
		if s.Devices[i].MIG {
			return true
		}
	}
	return false
}
