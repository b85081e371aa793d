package confine

import (
	"errors"
	"fmt"
	"slices"

	"gpusensor/internal/hardware/driver/caps"
)

// rules deny the cards' nodes, those of /dev/dri and all those of capsMajors, except the allowed ones.
type rules struct {
	allowed    []DeviceNode
	capsMajors []int
	host       caps.Host
	// hostMajor is the one of capsMajors that the host's driver has registered, or 0.
	hostMajor int
}

func newRules(allowed []DeviceNode, host caps.Host) (rules, error) {
	hostMajor, err := host.Major()
	if err != nil {
		return rules{}, fmt.Errorf("cannot tell the device number of MIG instances: %w", err)
	}
	r := rules{allowed: slices.Clip(allowed), host: host, hostMajor: hostMajor}
	for _, node := range drmNodes(host) {
		if node.busID == "" { // another maker's
			r.allowed = append(r.allowed, node.DeviceNode)
		}
	}
	if hostMajor != 0 {
		r.capsMajors = []int{hostMajor}
	}
	for _, node := range allowed {
		if node.Major < 1 || node.Major >= 1<<caps.MajorBits || node.Minor < 0 || node.Minor >= 1<<caps.MinorBits {
			return rules{}, errors.New("the driver does not tell a GPU's device number")
		}
		if !r.covers(node.Major) {
			r.capsMajors = append(r.capsMajors, node.Major)
		}
	}
	return r, nil
}

func (r rules) covers(major int) bool {
	return major == nvidiaMajor || major == drmMajor || slices.Contains(r.capsMajors, major)
}

func (r rules) denies(node DeviceNode) bool {
	shared := node.Major == nvidiaMajor && node.Minor >= firstSharedMinor
	return r.covers(node.Major) && !shared && !slices.Contains(r.allowed, node)
}
