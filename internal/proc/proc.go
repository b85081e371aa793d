// Package proc reads what the kernel says about processes.
package proc

import (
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
