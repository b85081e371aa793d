// Package proc reads what the kernel says about processes.
package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Process is a running process.
type Process struct {
	PID, Parent, RealUID int
	Name                 string
	Groups               []string
	// MayRaiseLimits says that what it runs as root can raise a hard resource limit.
	MayRaiseLimits bool
}

// Read returns the process, unless it has ended.
func Read(pid int) (Process, bool) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Process{}, false
	}
	p := Process{PID: pid}
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t"); key {
		case "Name":
			p.Name = value
		case "State":
			if strings.HasPrefix(value, "Z") {
				return Process{}, false
			}
		case "PPid":
			p.Parent, _ = strconv.Atoi(value)
		case "CapBnd":
			capabilities, _ := strconv.ParseUint(value, 16, 64)
			p.MayRaiseLimits = capabilities>>unix.CAP_SYS_RESOURCE&1 == 1
		case "Groups":
			p.Groups = strings.Fields(value)
		case "Uid":
			uid, _, _ := strings.Cut(value, "\t")
			p.RealUID, _ = strconv.Atoi(uid)
		}
	}
	return p, true
}

// All returns every running process that is not the kernel's own, by id.
func All() map[int]Process {
	const kernelThreads = 2
	table := map[int]Process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, alive := Read(pid); alive && (p.Parent != kernelThreads || table[kernelThreads].Name != "kthreadd") {
				table[pid] = p
			}
		}
	}
	return table
}

// statField returns a field of /proc/PID/stat, numbered as in proc(5).
func (p Process) statField(number int) (value uint64, ok bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID))
	afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if number-3 >= len(afterName) {
		return 0, false
	}
	value, err := strconv.ParseUint(afterName[number-3], 10, 64)
	return value, err == nil
}

// Lives reports whether the process is still there and has not begun to exit.
func (p Process) Lives() bool {
	const flagsField, exiting = 9, 0x4
	flags, ok := p.statField(flagsField)
	return ok && flags&exiting == 0
}

// Started returns when the process started, in clock ticks since boot.
func (p Process) Started() uint64 {
	const startField = 22
	ticks, _ := p.statField(startField)
	return ticks
}

// Variable returns a value of the environment that the process started with, or "".
func (p Process) Variable(name string) string {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
	_, rest, _ := strings.Cut("\x00"+string(environment), "\x00"+name+"=")
	value, _, _ := strings.Cut(rest, "\x00")
	return value
}

// Self returns the calling process.
func Self() Process {
	self, _ := Read(os.Getpid())
	return self
}

// IsShepherd reports whether Grid Engine runs the process to watch over a job. A user can
// take the name, but not root's uid.
func (p Process) IsShepherd() bool {
	return (p.Name == "sge_shepherd" || p.Name == "sge_coshepherd") && p.RealUID == 0
}

// Shepherd returns the id of the nearest shepherd above the process.
func (p Process) Shepherd() (int, bool) {
	for p, ok := Read(p.Parent); ok; p, ok = Read(p.Parent) {
		if p.IsShepherd() {
			return p.PID, true
		}
	}
	return 0, false
}

// BootID differs after every reboot.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})
