package testdriver

import "golang.org/x/sys/unix"

// limit mirrors struct limit in standin/nvml.c.
type limit struct {
	card, soft, hard int64
	cgroup           [512]byte
}

// MemoryLimit is what a call that limits a cgroup's memory was given.
type MemoryLimit struct {
	Card       int
	Cgroup     string
	Soft, Hard int64
}

// AllowMemoryLimits makes the driver one that can limit memory. Fill undoes it.
func (h *Host) AllowMemoryLimits() { SetText(h.Driver[:], "615.20.03") }

// MemoryLimits returns the last 256 limits that were set, oldest first. They are not enforced.
func (h *Host) MemoryLimits() []MemoryLimit {
	var limits []MemoryLimit
	count, room := h.limitsSet, int64(len(h.limits))
	for i := max(0, count-room); i < count; i++ {
		l := &h.limits[i%room]
		limits = append(limits, MemoryLimit{int(l.card), unix.ByteSliceToString(l.cgroup[:]), l.soft, l.hard})
	}
	return limits
}
