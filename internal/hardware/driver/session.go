package driver

import (
	"math"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/prometheus/procfs"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/sys/file"
)

// session is the helper's use of NVML. Calling a function that the driver lacks ends the
// process, so whatever is newer than driver 470 is looked up first.
type session struct {
	started            bool
	libraryPath        string
	libraryStamp       file.Stamp
	hasMemoryV2        bool
	hasCoreCount       bool
	hasFabricInfo      bool
	hasEventReasons    bool
	hasCounters        bool
	hasSwitches        bool
	longProcessRecords bool
	driver             string
	cudaVersion        gpu.Reading[int]
	events             nvml.EventSet
	cards              []card
	capsMajor          gpu.Reading[int]
	capTable           caps.Table
	identities         identities
	fabricManager      fabricManager
	counters           map[place]*counters
	// readAt is when the request that is being answered began.
	readAt time.Time
}

func fault(code nvml.Return) gpu.Fault {
	if code == nvml.ERROR_LIBRARY_NOT_FOUND {
		return gpu.Fault{Code: int(code), Text: "NVIDIA driver library libnvidia-ml.so.1 not found"}
	}
	if text := strings.TrimSpace(code.Error()); text != "" {
		return gpu.Fault{Code: int(code), Text: text}
	}
	return gpu.Fault{Code: int(code), Text: "Unknown Error"}
}

func (s *session) read(asked request) reply {
	firstRead := !s.started
	if s.libraryPath != "" && file.StampOf(s.libraryPath) != s.libraryStamp {
		return restartReply("the driver's library has been replaced")
	}
	if firstRead {
		if code := s.start(); code != nvml.SUCCESS {
			// A host without a driver keeps its helper, which looks again at each request.
			return reply{Fault: fault(code), NeedsRestart: !noDriver(code)}
		}
	}
	count, code := nvml.DeviceGetCount()
	if code != nvml.SUCCESS {
		return reply{Fault: fault(code), NeedsRestart: true}
	}
	driver, _ := nvml.SystemGetDriverVersion()
	if firstRead {
		s.driver, s.cards = driver, make([]card, count)
		s.longProcessRecords = hasLongProcessRecords(driver)
	} else if driver != s.driver || count != len(s.cards) {
		return restartReply("the driver or the number of GPUs has changed")
	}

	s.readAt, s.fabricManager.looked = time.Now(), false
	s.identities.age(asked.Residents)
	answer := reply{Raised: s.raisedXIDs()}
	states := codec{data: make([]byte, 0, 64*count)}
	inventoryChanged, capsMajor := firstRead, s.capsMajor
	for i := range s.cards {
		state, described := s.readCard(i, asked.Links)
		if state.MIG {
			s.readInstances(&s.cards[i], &state)
		}
		states.state(&state)
		inventoryChanged = inventoryChanged || described
	}
	answer.States = states.data
	if inventoryChanged || asked.Links || capsMajor != s.capsMajor {
		answer.Inventory = &gpu.Snapshot{
			Driver: s.driver, CUDAVersion: s.cudaVersion, CapsMajor: s.capsMajor,
			Devices: make([]gpu.Device, count),
		}
		for i, c := range s.cards {
			answer.Inventory.Devices[i].Properties = c.Properties
		}
	}
	if asked.Links {
		s.readLinks(answer.Inventory.Devices)
	}
	return answer
}

func restartReply(why string) reply {
	return reply{Fault: gpu.Fault{Code: int(nvml.ERROR_UNKNOWN), Text: why}, NeedsRestart: true}
}

func (s *session) start() nvml.Return {
	code := nvml.Init()
	if code != nvml.ERROR_LIBRARY_NOT_FOUND && s.libraryPath == "" {
		s.libraryPath = mappedLibrary()
		s.libraryStamp = file.StampOf(s.libraryPath)
	}
	if code != nvml.SUCCESS {
		return code
	}
	s.started = true
	s.hasMemoryV2 = has("nvmlDeviceGetMemoryInfo_v2")
	s.hasCoreCount = has("nvmlDeviceGetNumGpuCores")
	s.hasFabricInfo = has("nvmlDeviceGetGpuFabricInfo")
	s.hasEventReasons = has("nvmlDeviceGetCurrentClocksEventReasons")
	s.hasCounters, s.counters = has("nvmlGpmMigSampleGet"), map[place]*counters{}
	s.hasSwitches = hasSwitches()
	s.cudaVersion = known(nvml.SystemGetCudaDriverVersion())
	if events, code := nvml.EventSetCreate(); code == nvml.SUCCESS {
		s.events = events
	}
	return nvml.SUCCESS
}

func has(function string) bool { return nvml.Extensions().LookupSymbol(function) == nil }

// mappedLibrary returns the file that go-nvml opened, or "".
func mappedLibrary() string {
	self, err := procfs.Self()
	if err != nil {
		return ""
	}
	mappings, _ := self.ProcMaps()
	for _, mapping := range mappings {
		if strings.Contains(mapping.Pathname, "/libnvidia-ml.so") {
			return mapping.Pathname
		}
	}
	return ""
}

// maxEvents ends a read even while events come faster than they are read.
const maxEvents = 1024

// raisedXIDs takes the XIDs from the driver's queue of events.
func (s *session) raisedXIDs() []XID {
	var raised []XID
	for i := 0; s.events != nil && i < maxEvents; i++ {
		event, code := s.events.Wait(0)
		if code != nvml.SUCCESS {
			break
		}
		for index, c := range s.cards {
			if c.eventHandle != event.Device {
				continue
			}
			switch {
			case event.EventType == nvml.EventTypeGpuUnavailableError:
				raised = append(raised, XID{UUID: c.UUID, Index: index})
			case event.EventType == nvml.EventTypeXidCriticalError && event.EventData != 0:
				part := caps.Part{
					GPUInstance:     instanceID(event.GpuInstanceId),
					ComputeInstance: instanceID(event.ComputeInstanceId),
				}
				raised = append(raised, XID{UUID: c.UUID, Index: index, Code: int(event.EventData), Part: part})
			}
		}
	}
	return raised
}

// instanceID is unknown for an event that is about the whole card.
func instanceID(id uint32) gpu.Reading[int] {
	if id == math.MaxUint32 {
		return gpu.Reading[int]{}
	}
	return gpu.Known(int(id))
}

// known turns the result of an NVML call into a reading, which is unknown if the call failed.
func known[T any](value T, code nvml.Return) gpu.Reading[T] {
	if code != nvml.SUCCESS {
		return gpu.Reading[T]{}
	}
	return gpu.Known(value)
}

func knownInt[N ~uint32 | ~int32](value N, code nvml.Return) gpu.Reading[int] {
	return known(int(value), code)
}

// Absent reports whether the snapshot is that of a host without a driver or without GPUs.
func Absent(snapshot gpu.Snapshot) bool {
	code := nvml.Return(snapshot.Fault.Code)
	return len(snapshot.Devices) == 0 && (code == nvml.SUCCESS || noDriver(code))
}

func noDriver(code nvml.Return) bool {
	return code == nvml.ERROR_LIBRARY_NOT_FOUND || code == nvml.ERROR_DRIVER_NOT_LOADED
}
