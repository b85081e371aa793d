// Package confine keeps a job to its GPUs with a device cgroup, v1 or v2.
//
// The cgroup is a child of the one that the job is in already and only ever takes rights
// away, so the limits that the site or systemd set stay in force. Where Grid Engine
// moves the job to a systemd scope, that scope gets the same rules beforehand.
package confine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gpusensor/internal/hardware/driver/caps"
	"gpusensor/internal/sys/proc"
)

// NVIDIA's device numbers. The minors from firstSharedMinor on are nvidia-modeset and nvidiactl,
// which every CUDA program needs.
const (
	nvidiaMajor      = 195
	firstSharedMinor = 254
)

// DeviceNode is a character device.
type DeviceNode struct{ Major, Minor int }

// CardNode returns /dev/nvidiaN for the minor N.
func CardNode(minor int) DeviceNode { return DeviceNode{nvidiaMajor, minor} }

// Name returns the name of a job's cgroup.
func Name(host, job string) string { return proc.JobCgroupPrefix + host + "." + job }

// Group is the directory of a cgroup.
type Group string

// Obeys reports whether the device rules of the cgroup called name apply in g: g is that cgroup
// or a scope with its marker, or is inside either.
func (g Group) Obeys(name string) bool {
	for ; g != g.parent(); g = g.parent() {
		if filepath.Base(string(g)) == name {
			return true
		}
		if strings.HasSuffix(string(g), ".scope") && g.has(name+markerSuffix) {
			return true
		}
	}
	return false
}

// InJobCgroup reports whether g is, or is inside, a cgroup that was made for some job.
func (g Group) InJobCgroup() bool { return strings.Contains(string(g), "/"+proc.JobCgroupPrefix) }

// Exists reports whether the cgroup is there.
func (g Group) Exists() bool { return g.has("cgroup.procs") }

// IsV1 reports whether g exists in the devices controller of cgroup v1.
func (g Group) IsV1() bool { return g.has("devices.list") }

func (g Group) has(name string) bool {
	_, err := os.Stat(g.file(name))
	return err == nil
}

// Child returns the cgroup called name inside g.
func (g Group) Child(name string) Group { return Group(g.file(name)) }

func (g Group) parent() Group { return Group(filepath.Dir(string(g))) }

func (g Group) file(name string) string { return filepath.Join(string(g), name) }

// Restrict makes the cgroup, in which only these of the device nodes of the cards, in /dev/dri
// too, and of /dev/nvidia-caps can be opened. Any other major counts as that of /dev/nvidia-caps.
// It may be repeated with the same nodes.
//
// On v1 one kind of node can stay open: one that is made later, for an instance of a card
// on which the cgroup has no instance. It gives no use of a card that is denied.
func (g Group) Restrict(allowed []DeviceNode) error { return g.restrict(allowed, caps.ThisHost) }

func (g Group) restrict(allowed []DeviceNode, host caps.Host) error {
	r, err := newRules(allowed, host)
	if err != nil {
		return err
	}
	if err := os.Mkdir(string(g), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if g.IsV1() {
		return g.restrictV1(r)
	}
	return g.restrictV2(r)
}

// Add moves a process into the cgroup.
func (g Group) Add(pid int) error { return g.write("cgroup.procs", strconv.Itoa(pid)) }

// write gives a control file each command in a write of its own.
func (g Group) write(name string, commands ...string) error {
	file, err := os.OpenFile(g.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, command := range commands {
		if _, err = file.WriteString(command); err != nil {
			break
		}
	}
	return errors.Join(err, file.Close())
}
