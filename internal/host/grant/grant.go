// Package grant chooses a job's GPUs and records who holds them.
//
// A grant is one flat file in its job's spool directory and counts only while the job runs,
// so Grid Engine's own clean-up releases it if the epilog does not run.
package grant

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/text"
)

// Grant is the GPUs that a job and its tasks have on one host; none for a job without a request.
type Grant struct {
	spool.JobID
	Owner string `json:"owner"`
	// Boot is the kernel's boot id. A grant from before a reboot does not count.
	Boot string `json:"boot"`
	// Units are in the order of their cards.
	Units []Unit `json:"gpus"`
	// ByUUID names the GPUs by UUID in CUDA_VISIBLE_DEVICES.
	ByUUID bool `json:"by_uuid,omitempty"`
	// UncertainIndices says that a GPU of the host is lost or has MIG on, so that CUDA may count differently from NVML.
	UncertainIndices bool `json:"gaps,omitempty"`
	// ConfineRequired and EndsOverShare are the settings under which the job started. A job is
	// not ended by one that has changed since.
	ConfineRequired bool `json:"confine_required,omitempty"`
	EndsOverShare   bool `json:"ends_over_share,omitempty"`
	// Stderr is the error file of a batch job, on its master host.
	Stderr file.Output `json:"stderr,omitzero"`
}

// Holds reports whether the GPU is one of the grant's.
func (g Grant) Holds(uuid string) bool { return g.HoldsPart(uuid, caps.Part{}) }

// HoldsPart reports whether the grant has any of that part of the GPU.
func (g Grant) HoldsPart(uuid string, part caps.Part) bool {
	return slices.ContainsFunc(g.Units, func(held Unit) bool {
		return held.CardID() == uuid && (held.Place == nil || part.Has(*held.Place))
	})
}

func path(dir spool.Dir, id spool.JobID) string {
	return filepath.Join(dir.JobDir(id), "gpusensor.grant")
}

// Of returns the job's grant, if it has one from this boot.
func Of(dir spool.Dir, id spool.JobID) (Grant, bool, error) {
	g, found, err := file.ReadState[Grant](path(dir, id))
	return g, found && g.Boot == proc.BootID(), err
}

// Since returns when the job got its grant, or the zero time.
func Since(dir spool.Dir, id spool.JobID) time.Time {
	info, err := os.Stat(path(dir, id))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Save records the grant. The caller holds the host's lock.
func (g Grant) Save(dir spool.Dir) error {
	g.Boot = proc.BootID()
	return dir.AsOwner(func() error { return file.WriteState(path(dir, g.JobID), g) })
}

// Release ends the job's grant, if it has one.
func Release(dir spool.Dir, id spool.JobID) error {
	return dir.AsOwner(func() error { return file.Remove(path(dir, id)) })
}

// List returns the grants of running jobs, and the ended jobs that still have a file. A
// running job's grant that cannot be read is an error, since it could hold any GPU.
func List(dir spool.Dir) (live []Grant, stale []spool.JobID, err error) {
	ids, err := dir.Jobs()
	if err != nil {
		return nil, nil, err
	}
	return ListOf(dir, ids)
}

// ListOf is List for these jobs.
func ListOf(dir spool.Dir, ids []spool.JobID) (live []Grant, stale []spool.JobID, err error) {
	for _, id := range ids {
		g, found, err := Of(dir, id)
		if !found && err == nil {
			continue
		}
		switch {
		case !dir.Runs(id):
			stale = append(stale, id)
		case err != nil:
			return nil, nil, err
		default:
			live = append(live, g)
		}
	}
	return live, stale, nil
}

// Visible returns the names under which CUDA finds the GPUs. In a device cgroup it sees
// only them, and numbers them from 0. A MIG instance has no number.
func (g Grant) Visible(confined bool) []string {
	names := make([]string, len(g.Units))
	hasInstance := slices.ContainsFunc(g.Units, func(u Unit) bool { return u.Profile != "" })
	for i, unit := range g.Units {
		switch {
		case g.ByUUID || hasInstance || g.UncertainIndices && !confined:
			names[i] = text.Line(unit.ID)
		case confined:
			names[i] = strconv.Itoa(i)
		default:
			names[i] = strconv.Itoa(unit.Card)
		}
	}
	return names
}

// Variables returns the job's environment, as NAME=value.
func (g Grant) Variables(confined bool) []string {
	indices := make([]string, len(g.Units))
	for i, unit := range g.Units {
		indices[i] = strconv.Itoa(unit.Card)
	}
	variables := []string{
		"CUDA_DEVICE_ORDER=PCI_BUS_ID",
		"CUDA_VISIBLE_DEVICES=" + strings.Join(g.Visible(confined), ","),
		"SGE_GPU=" + strings.Join(slices.Compact(indices), ","),
	}
	if share, found := g.Share(); found {
		variables = append(variables, ShareVariable+"="+strconv.FormatUint(share.MemoryBytes, 10))
	}
	return variables
}

// ShareVariable has the size of a job's share in bytes. Other jobs lack it.
const ShareVariable = "SGE_GPU_MEM"

// Share returns the grant's share of a card, if it has one.
func (g Grant) Share() (Unit, bool) {
	if i := slices.IndexFunc(g.Units, func(u Unit) bool { return u.Share }); i >= 0 {
		return g.Units[i], true
	}
	return Unit{}, false
}

// WithoutVariables takes what Variables added out of the lines of a job's environment. restored
// are the earlier lines that it had overridden.
func WithoutVariables(lines []string) (rest, restored []string) {
	ours := Grant{}.Variables(false)
	sameName := func(a, b string) bool { return strings.HasPrefix(a, b[:strings.IndexByte(b, '=')+1]) }
	for end := len(lines); end >= len(ours); end-- {
		if start := end - len(ours); lines[start] == ours[0] && slices.EqualFunc(lines[start:end], ours, sameName) {
			rest = slices.Concat(lines[:start], lines[end:])
			return rest, slices.DeleteFunc(slices.Clone(rest), func(line string) bool {
				return !slices.ContainsFunc(ours, func(variable string) bool { return sameName(line, variable) })
			})
		}
	}
	return lines, nil
}

// DeviceNodes returns the device nodes that the job may open.
func (g Grant) DeviceNodes() (nodes []confine.DeviceNode) {
	if len(g.Units) == 0 {
		return nil
	}
	var drawing []string
	for _, unit := range g.Units {
		if nodes = append(nodes, unit.DeviceNodes()...); unit.Profile == "" { // an instance cannot draw
			drawing = append(drawing, unit.BusID)
		}
	}
	return slices.Concat(nodes, confine.GraphicsNodes(drawing), confine.ProfilerNodes())
}

// NUMANodes returns the NUMA node of each GPU.
func (g Grant) NUMANodes() []int {
	nodes := make([]int, len(g.Units))
	for i, unit := range g.Units {
		nodes[i] = unit.NUMANode
	}
	return nodes
}
