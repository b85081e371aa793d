package driver

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>

static int running_processes(void *device, unsigned *count, void *records) {
  int (*call)(void *, unsigned *, void *) = dlsym(RTLD_DEFAULT, "nvmlDeviceGetComputeRunningProcesses_v3");
  return call ? call(device, count, records) : 13; // FUNCTION_NOT_FOUND
}
*/
import "C"

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
)

// hasLongProcessRecords reports whether the driver is one of those that write 32 bytes for
// each process. go-nvml makes room for 24, so its call would overrun the buffer.
func hasLongProcessRecords(driver string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(driver, "%d.%d", &major, &minor)
	return major == 535 && minor >= 43 && minor <= 86
}

// processes returns the ids of the compute processes on a card or a MIG instance, and the
// memory of each as gpu.State.ProcessBytes has it.
func (s *session) processes(handle nvml.Device) (gpu.Reading[[]int], []uint64) {
	const notTold = math.MaxUint64
	records, code := s.processRecords(handle)
	if code != nvml.SUCCESS || len(records) == 0 {
		return known([]int(nil), code), nil
	}
	pids := make([]int, len(records))
	var bytes []uint64
	for i, record := range records {
		pids[i] = int(record.Pid)
		if record.UsedGpuMemory == notTold {
			continue
		}
		if bytes == nil {
			bytes = make([]uint64, len(records))
		}
		bytes[i] = record.UsedGpuMemory
	}
	return gpu.Known(pids), bytes
}

func (s *session) processRecords(handle nvml.Device) ([]nvml.ProcessInfo, nvml.Return) {
	if s.longProcessRecords {
		return longProcessRecords(handle)
	}
	return handle.GetComputeRunningProcesses()
}

func longProcessRecords(handle nvml.Device) (found []nvml.ProcessInfo, code nvml.Return) {
	type record struct {
		nvml.ProcessInfo
		_ uint64
	}
	device := reflect.ValueOf(handle).FieldByName("Handle").UnsafePointer()
	for room := 16; room <= 1<<16; room *= 8 {
		records, count := make([]record, room), C.uint(room)
		code = nvml.Return(C.running_processes(device, &count, unsafe.Pointer(&records[0])))
		if code == nvml.ERROR_INSUFFICIENT_SIZE {
			continue
		}
		for _, r := range records[:min(int(count), room)] {
			found = append(found, r.ProcessInfo)
		}
		break
	}
	return found, code
}
