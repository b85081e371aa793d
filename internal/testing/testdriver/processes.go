package testdriver

import "slices"

// ProcessList mirrors struct process_list in standin/nvml.c. A place whose id is 0 is empty.
type ProcessList struct {
	Processes [8]int64
	// ProcessBytes count as used memory. For 0 the driver does not tell the process's memory.
	ProcessBytes [8]int64
	Kinds        [8]ProcessKind
}

// ProcessKind says which of the driver's lists have a process.
type ProcessKind int64

// As in standin/nvml.c.
const (
	Compute ProcessKind = iota
	Graphics
	ComputeAndGraphics
	MPSClient
)

// SetProcess puts a process with that much memory on the card or instance, or changes its
// memory if it is there. It panics at a ninth process.
func (l *ProcessList) SetProcess(pid int, bytes int64) { l.SetProcessOf(Compute, pid, bytes) }

// SetProcessOf is SetProcess for any kind.
func (l *ProcessList) SetProcessOf(kind ProcessKind, pid int, bytes int64) {
	place := slices.Index(l.Processes[:], int64(pid))
	if place < 0 {
		place = slices.Index(l.Processes[:], 0)
	}
	if place < 0 {
		panic("the stand-in driver has no room for another process")
	}
	l.ProcessBytes[place], l.Kinds[place] = bytes, kind
	l.Processes[place] = int64(pid)
}

// RemoveProcess takes a process off the card or instance, if it is there.
func (l *ProcessList) RemoveProcess(pid int) {
	if place := slices.Index(l.Processes[:], int64(pid)); place >= 0 {
		l.Processes[place], l.ProcessBytes[place], l.Kinds[place] = 0, 0, Compute
	}
}
