package driver

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>

static int running_processes(int list, void *device, unsigned *count, void *records) {
  static const char *names[] = {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetGraphicsRunningProcesses_v3",
                                "nvmlDeviceGetMPSComputeRunningProcesses_v3"};
  int (*call)(void *, unsigned *, void *) = dlsym(RTLD_DEFAULT, names[list]);
  return call ? call(device, count, records) : 13; // FUNCTION_NOT_FOUND
}
*/
import "C"

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
)

// processList is one of the driver's three. A process can be in several.
type processList int

// In the order of the names in running_processes.
const (
	computeList processList = iota
	graphicsList
	mpsList
)

// listed is a process on a card or a MIG instance.
type listed struct {
	pid int
	// bytes is 0 if the driver does not tell.
	bytes        uint64
	onlyGraphics bool
}

// listing has the processes of all three lists, each once.
type listing struct {
	processes []listed
	// complete says that no list has failed, and onlyCompute that the other two were empty.
	complete, onlyCompute bool
	// hidesMPSClients is set before Volta, where only the server is listed.
	hidesMPSClients bool
}

// list reads the processes on a card or an instance. With onlyCompute the caller knows that the
// other lists are empty.
func (s *session) list(handle nvml.Device, onlyCompute bool) listing {
	records, code := s.processRecords(handle, computeList)
	found := listing{complete: code == nvml.SUCCESS, onlyCompute: true}
	found.add(records, computeList)
	if onlyCompute {
		return found
	}
	for _, other := range []processList{mpsList, graphicsList} {
		records, code = s.processRecords(handle, other)
		found.add(records, other)
		if len(records) > 0 {
			found.onlyCompute = false
		}
		if code == nvml.ERROR_NOT_SUPPORTED {
			found.hidesMPSClients = found.hidesMPSClients || other == mpsList
		} else if code != nvml.SUCCESS {
			found.complete, found.onlyCompute = false, false
		}
	}
	return found
}

func (l *listing) add(records []nvml.ProcessInfo, from processList) {
	const notTold = math.MaxUint64
	for _, record := range records {
		process := listed{pid: int(record.Pid), onlyGraphics: from == graphicsList}
		if record.UsedGpuMemory != notTold {
			process.bytes = record.UsedGpuMemory
		}
		at := slices.IndexFunc(l.processes, func(p listed) bool { return p.pid == process.pid })
		if at < 0 {
			l.processes = append(l.processes, process)
		} else { // each list has all of the process's memory
			l.processes[at].bytes = max(l.processes[at].bytes, process.bytes)
		}
	}
}

// ids returns the processes as gpu.State has them. That there are none is known only from a complete listing.
func (l listing) ids() (pids gpu.Reading[[]int], bytes []uint64) {
	pids.Known = l.complete || len(l.processes) > 0
	for i, process := range l.processes {
		pids.Value = append(pids.Value, process.pid)
		if process.bytes == 0 {
			continue
		}
		if bytes == nil {
			bytes = make([]uint64, len(l.processes))
		}
		bytes[i] = process.bytes
	}
	return pids, bytes
}

func (s *session) processRecords(handle nvml.Device, list processList) ([]nvml.ProcessInfo, nvml.Return) {
	switch {
	case s.longProcessRecords:
		return longProcessRecords(handle, list)
	case list == graphicsList:
		return handle.GetGraphicsRunningProcesses()
	case list == mpsList:
		return handle.GetMPSComputeRunningProcesses()
	}
	return handle.GetComputeRunningProcesses()
}

// hasLongProcessRecords reports whether the driver is one of those that write 32 bytes for
// each process. go-nvml makes room for 24, so its call would overrun the buffer.
func hasLongProcessRecords(driver string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(driver, "%d.%d", &major, &minor)
	return major == 535 && minor >= 43 && minor <= 86
}

func longProcessRecords(handle nvml.Device, list processList) (found []nvml.ProcessInfo, code nvml.Return) {
	type record struct {
		nvml.ProcessInfo
		_ uint64
	}
	device := reflect.ValueOf(handle).FieldByName("Handle").UnsafePointer()
	for room := 16; room <= 1<<16; room *= 8 {
		records, count := make([]record, room), C.uint(room)
		code = nvml.Return(C.running_processes(C.int(list), device, &count, unsafe.Pointer(&records[0])))
		if code != nvml.ERROR_INSUFFICIENT_SIZE && code != nvml.SUCCESS {
			break
		} else if code == nvml.SUCCESS {
			for _, r := range records[:min(int(count), room)] {
				found = append(found, r.ProcessInfo)
			}
			break
		}
	}
	return found, code
}
