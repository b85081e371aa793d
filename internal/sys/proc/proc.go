// Package proc reads what the kernel says about processes.
package proc

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Process is a running process.
type Process struct {
	PID, Parent, RealUID int
	Name                 string
	// Groups are the ids of its supplementary groups.
	Groups []string
	// MayRaiseLimits: CAP_SYS_RESOURCE is in its bounding set, so a child that runs as root
	// can raise a hard resource limit.
	MayRaiseLimits bool
}

// Read returns the process, unless it has ended.
func Read(pid int) (Process, bool) {
	// procfs's status lacks the groups, the parent and the state. With it this takes three reads
	// and 2.7 times as long (140 against 52 µs), which All would pay for every process.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Process{}, false
	}
	p := Process{PID: pid}
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t")
		switch key {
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
			p.MayRaiseLimits = capabilities&(1<<unix.CAP_SYS_RESOURCE) != 0
		case "Groups":
			p.Groups = strings.Fields(value)
		case "Uid":
			uid, _, _ := strings.Cut(value, "\t")
			p.RealUID, _ = strconv.Atoi(uid)
		}
	}
	return p, true
}

// All returns every running process but kernel threads, by id.
func All() map[int]Process {
	const kthreaddPID = 2 // unless this is a container
	listed, _ := procfs.AllProcs()
	sort.Sort(listed) // kthreadd must be read before its children
	table := map[int]Process{}
	for _, entry := range listed {
		p, alive := Read(entry.PID)
		kernelThread := p.Parent == kthreaddPID && table[kthreaddPID].Name == "kthreadd"
		if alive && !kernelThread {
			table[p.PID] = p
		}
	}
	return table
}

func (p Process) stat() (procfs.ProcStat, error) {
	entry, err := procfs.NewProc(p.PID)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return entry.Stat()
}

// Lives reports whether the process is still there and has not begun to exit.
func (p Process) Lives() bool {
	const exiting = 0x4 // the kernel's PF_EXITING
	stat, err := p.stat()
	return err == nil && stat.Flags&exiting == 0
}

// Started returns when the process started, in clock ticks since boot; 0 if it has ended.
func (p Process) Started() uint64 {
	stat, _ := p.stat()
	return stat.Starttime
}

// Variable returns a value of the environment that the process started with, or "".
func (p Process) Variable(name string) string {
	value, _ := p.LookupVariable(name)
	return value
}

// LookupVariable is Variable that also reports whether the variable is set.
func (p Process) LookupVariable(name string) (value string, set bool) {
	for _, entry := range p.Environment() {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// Environment returns the variables that the process started with, as NAME=value.
func (p Process) Environment() []string {
	// procfs reads only the first MiB of an environment, and a job's can be larger.
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
	return strings.Split(string(environment), "\x00")
}

// Self returns the calling process.
func Self() Process {
	self, _ := Read(os.Getpid())
	return self
}

// IsShepherd reports whether the process is Grid Engine's shepherd of a job. The uid is checked
// because any user can give a process that name.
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

// BootID returns an id that differs after every reboot. procfs has no reader for it.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})
