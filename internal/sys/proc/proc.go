// Package proc reads what the kernel says about processes.
package proc

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"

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
	// IsStopped says that a signal or a debugger has stopped it.
	IsStopped bool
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
			p.IsStopped = strings.HasPrefix(strings.ToUpper(value), "T")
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

// kthreaddPID is that of the parent of the kernel's threads, unless this is a container.
const kthreaddPID = 2

// SeesAll reports whether All has the whole host's processes. It lacks some in a container, and
// for a user where /proc is mounted with hidepid.
func SeesAll() bool {
	p, _ := Read(kthreaddPID)
	return p.Name == "kthreadd"
}

// All returns every running process but kernel threads, by id.
func All() map[int]Process {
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

// Age returns how long ago the process started; 0 if it has ended.
func (p Process) Age() time.Duration {
	const tick = 10 * time.Millisecond
	var now unix.Timespec
	started := p.Started()
	if started == 0 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return 0
	}
	return max(time.Duration(now.Nano())-time.Duration(started)*tick, 0)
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
	child, found := p.ShepherdsChild()
	return child.Parent, found
}

// ShepherdsChild returns the process itself, or the nearest above it, that a shepherd has started.
func (p Process) ShepherdsChild() (Process, bool) {
	for parent, ok := Read(p.Parent); ok; parent, ok = Read(p.Parent) {
		if parent.IsShepherd() {
			return p, true
		}
		p = parent
	}
	return Process{}, false
}

// JobCgroupPrefix begins the name of each cgroup that a job is confined in.
const JobCgroupPrefix = "gpusensor."

// InJob reports whether the process has a shepherd above it, or is in a job's cgroup.
func (p Process) InJob() bool {
	if _, found := p.Shepherd(); found {
		return true
	}
	cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.PID))
	return strings.Contains(string(cgroups), "/"+JobCgroupPrefix)
}

// IsSystems reports whether the process runs as root or as a service's user.
func (p Process) IsSystems() bool {
	const firstUserID = 1000
	return p.RealUID < firstUserID
}

// HasName reports whether the kernel's name for the process, which is cut at 15 bytes, is the program's.
func (p Process) HasName(program string) bool { return p.Name == program[:min(len(program), 15)] }

// Executable returns the path of the process's program, and the id of that file's owner. Only
// root can read those of another user's process.
func (p Process) Executable() (path string, owner int, err error) {
	link := fmt.Sprintf("/proc/%d/exe", p.PID)
	if path, err = os.Readlink(link); err != nil {
		return "", 0, err
	}
	var info unix.Stat_t
	err = unix.Stat(link, &info)
	return strings.TrimSuffix(path, " (deleted)"), int(info.Uid), err
}

// BootID returns an id that differs after every reboot. procfs has no reader for it.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})
