package testdriver

import "fmt"

// Unsupported as a card's figure makes its call return NOT_SUPPORTED.
const Unsupported = -1

// Values of Host.Hang.
const (
	HangUntilCleared = 1
	HangForEver      = 2 // the call never returns, even after Hang is cleared
)

// Card mirrors struct card in standin/nvml.c. Lost is an NVML return code.
type Card struct {
	Name                                                               [96]byte
	UUID                                                               [48]byte
	Lost, DeviceMinor, NUMANode, PCIeSwitch, NVLinkPeer, NVSwitchLinks int64
	Major, Minor, Cores, ClockMHz, Display, ECC, Total, Reserved, Used int64
	MIG, ComputeMode, Utilization, Celsius, Milliwatts, Millijoules    int64
	RemapFailed, UncorrectedECC, RecoveryAction                        int64
	ProcessList
	// Failing is the return code of temperature, utilisation and ECC. MoreNUMANodes is a mask.
	Failing, FabricState, FabricStatus, MoreNUMANodes int64
	// ClockReasons is NVML's mask of the reasons for low clocks.
	Bus, ClockReasons                                                         int64
	MemoryUtilization, EncoderUtilization, DecoderUtilization, NoSampleBuffer int64
	// With a CycleMS, every utilisation holds for WorkMS of each cycle and is 0 for the rest.
	WorkMS, CycleMS int64
	// SideError is the return code of the clocks' reasons and of the fabric's state.
	SideError     int64
	Instances     [MaxInstances]Instance
	partitionings int64
}

// Host mirrors struct host in standin/nvml.c. The library counts Calls and Inits.
type Host struct {
	Driver                                                           [80]byte
	ErrorText                                                        [2000]byte
	CUDAVersion, Count, InitError, InitMS, Hang, Crash, Calls, Inits int64
	eventsRaised                                                     int64
	events                                                           [16]event
	Cards                                                            [64]Card
	// LimitError is the return code of the call that limits memory.
	LimitError int64
	limitsSet  int64
	limits     [256]limit
}

// SetText stores text in one of the C strings.
func SetText(field []byte, text string) {
	clear(field)
	copy(field[:len(field)-1], text)
}

// UUID returns the UUID of the card at index.
func UUID(index int) string { return fmt.Sprintf("GPU-00000000-0000-0000-0000-%012d", index) }

// BusID returns the PCI address of the card at index, as the kernel's log has it.
func BusID(index int) string { return fmt.Sprintf("0000:%02x:00", 0x10+index) }

type event struct{ card, xid, gpuInstance, computeInstance int64 }

// RaiseXID queues the event for an XID of the whole card.
func (h *Host) RaiseXID(card, xid int64) { h.RaiseXIDOn(card, Unsupported, Unsupported, xid) }

// RaiseXIDOn queues the event for an XID of a MIG instance.
func (h *Host) RaiseXIDOn(card, gpuInstance, computeInstance, xid int64) {
	h.events[h.eventsRaised%int64(len(h.events))] = event{card, xid, gpuInstance, computeInstance}
	h.eventsRaised++
}

// Model is a kind of card.
type Model struct {
	Name                                            string
	Major, Minor, Cores, ClockMHz, MiB, ReservedMiB int64
}

// Models for Fill.
var (
	A100 = Model{"NVIDIA A100-SXM4-80GB", 8, 0, 6912, 1410, 81920, 869}
	H100 = Model{"NVIDIA H100 80GB HBM3", 9, 0, 16896, 1980, 81559, 469}
	L40S = Model{"NVIDIA L40S", 8, 9, 18176, 2520, 46068, 695}
	T4   = Model{"Tesla T4", 7, 5, 2560, 1590, 15360, 250}
)

// Fill gives the host count idle cards: two to a PCIe switch and four to a NUMA node.
// Their device minors run against their indices, so that a mix-up of the two shows.
func (h *Host) Fill(count int, model Model) {
	SetText(h.Driver[:], "550.54.15")
	h.CUDAVersion = 12040
	for i := range int64(count) {
		card := Card{
			Bus: 0x10 + i, DeviceMinor: int64(count) - 1 - i,
			NUMANode: i / 4, PCIeSwitch: i / 2, NVLinkPeer: Unsupported,
			Major: model.Major, Minor: model.Minor, Cores: model.Cores, ClockMHz: model.ClockMHz, ECC: 1,
			Total: model.MiB << 20, Reserved: model.ReservedMiB << 20,
			Celsius: 31, Milliwatts: 71250, Millijoules: 5000,
		}
		SetText(card.Name[:], model.Name)
		SetText(card.UUID[:], UUID(int(i)))
		h.Cards[i] = card
	}
	h.Count = int64(count)
}
