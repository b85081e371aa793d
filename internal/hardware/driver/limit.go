package driver

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"gpusensor/gpu"
)

// ErrCannotLimit says that this host has no way to limit a cgroup's memory on a card. Any other
// error of LimitMemory is a failure of a host that may have one.
var ErrCannotLimit = errors.New("the driver cannot limit a job's GPU memory")

// MemoryLimit is so many bytes of a card for the processes in a cgroup of v2.
type MemoryLimit struct {
	CardUUID, CgroupDir string
	Bytes               uint64
}

// LimitMemory has the driver set that memory aside for the cgroup, and refuse it more. It needs
// root. The limit ends when the cgroup is removed.
func (c *Client) LimitMemory(limit MemoryLimit) error {
	cardUUID, cgroupDir, size := limit.CardUUID, limit.CgroupDir, limit.Bytes
	if !filepath.IsAbs(cgroupDir) || len(cgroupDir) >= unix.PathMax {
		return fmt.Errorf("cannot limit memory on %s: %.200q is not the full path of a cgroup", cardUUID, cgroupDir)
	}
	if isCgroupV1(cgroupDir) {
		return fmt.Errorf("%w: it needs cgroup v2", ErrCannotLimit)
	}
	failure := c.ensureSession()
	if failure.Code == 0 {
		c.helper.ask(request{Limit: &limit})
		failure = c.awaitReply().Fault
	}
	switch nvml.Return(failure.Code) {
	case nvml.SUCCESS:
		return nil
	case nvml.ERROR_FUNCTION_NOT_FOUND:
		return fmt.Errorf("%w: that came with driver 615, and this is %s", ErrCannotLimit, c.inventory.Driver)
	case nvml.ERROR_NOT_SUPPORTED:
		return fmt.Errorf("%w: %s does not support it", ErrCannotLimit, cardUUID)
	default:
		return fmt.Errorf("cannot limit %s to %d bytes on %s: %s", cgroupDir, size, cardUUID, failure.Text)
	}
}

func isCgroupV1(dir string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(dir, &filesystem) == nil && filesystem.Type == unix.CGROUP_SUPER_MAGIC
}

// ensureSession returns a fault unless there is a helper that has read the cards and is idle.
func (c *Client) ensureSession() gpu.Fault {
	if c.helper != nil && c.helper.hasCards && c.stuck.Code == 0 {
		return gpu.Fault{}
	}
	return c.Read().Fault
}

func (s *session) limitMemory(limit MemoryLimit) gpu.Fault {
	if !has("nvmlDeviceSetMemoryLimits_v1") {
		return fault(nvml.ERROR_FUNCTION_NOT_FOUND)
	}
	index := slices.IndexFunc(s.cards, func(c card) bool { return c.handle != nil && c.UUID == limit.CardUUID })
	if index < 0 {
		return gpu.Fault{Code: int(nvml.ERROR_NOT_FOUND), Text: "no such card answers"}
	}
	// The soft limit is what the cgroup is sure to get, and the hard one the most that it can.
	handle := s.cards[index].handle
	if code := handle.SetMemoryLimits_v1(limit.CgroupDir, limit.Bytes, limit.Bytes); code != nvml.SUCCESS {
		return fault(code)
	}
	return gpu.Fault{}
}
