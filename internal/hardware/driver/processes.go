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

// processes returns the ids of the card's compute processes.
func (s *session) processes(handle nvml.Device) gpu.Reading[[]int] {
	if s.longProcessRecords {
		return known(longProcessRecords(handle))
	}
	records, code := handle.GetComputeRunningProcesses()
	var pids []int
	for _, record := range records {
		pids = append(pids, int(record.Pid))
	}
	return known(pids, code)
}

func longProcessRecords(handle nvml.Device) (pids []int, code nvml.Return) {
	type record struct {
		pid uint32
		_   [28]byte
	}
	device := reflect.ValueOf(handle).FieldByName("Handle").UnsafePointer()
	for room := 16; room <= 1<<16; room *= 8 {
		records, count := make([]record, room), C.uint(room)
		code = nvml.Return(C.running_processes(device, &count, unsafe.Pointer(&records[0])))
		if code == nvml.ERROR_INSUFFICIENT_SIZE {
			continue
		}
		for _, r := range records[:min(int(count), room)] {
			pids = append(pids, int(r.pid))
		}
		break
	}
	return pids, code
}
