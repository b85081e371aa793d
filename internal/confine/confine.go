// Package confine keeps a job to its GPUs with a device cgroup, v1 or v2.
//
// The cgroup is a child of the one that the job is in already and only ever takes rights
// away, so the limits that the site or systemd set stay in force.
package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// NVIDIA's device numbers. The minors from firstShared on are nvidia-modeset and nvidiactl,
// which every CUDA program needs.
const (
	nvidiaMajor = 195
	firstShared = 254
)

const namePrefix = "gpusensor."

// Name returns the name of a job's cgroup.
func Name(host, job string) string { return namePrefix + host + "." + job }

// Group is the directory of a cgroup.
type Group string

// Current returns the cgroup that decides which devices a process may open.
func Current(pid int) (Group, error) {
	memberships, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return "", err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	for _, controller := range []string{"devices", ""} {
		if dir := locate(string(memberships), string(mounts), controller); dir != "" {
			return Group(dir), nil
		}
	}
	return "", errors.New("neither cgroup v2 nor the devices controller of cgroup v1 is mounted")
}

// locate finds the cgroup of a v1 controller, or for "" that of v2.
func locate(memberships, mounts, controller string) string {
	has := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	for membership := range strings.SplitSeq(memberships, "\n") {
		parts := strings.SplitN(membership, ":", 3)
		if len(parts) != 3 || !has(parts[1]) {
			continue
		}
		for mount := range strings.Lines(mounts) {
			front, back, _ := strings.Cut(mount, " - ")
			place, kind := strings.Fields(front), strings.Fields(back)
			if len(place) < 5 || len(kind) < 3 {
				continue
			}
			fits := kind[0] == "cgroup2" && controller == "" || kind[0] == "cgroup" && has(kind[2])
			if inside, err := filepath.Rel(place[3], parts[2]); fits && err == nil && filepath.IsLocal(inside) {
				return filepath.Join(place[4], inside)
			}
		}
	}
	return ""
}

// Within reports whether g is the cgroup called name, or inside it.
func (g Group) Within(name string) bool { return strings.Contains(string(g)+"/", "/"+name+"/") }

// Child returns the cgroup called name inside g.
func (g Group) Child(name string) Group { return Group(g.file(name)) }

func (g Group) parent() Group { return Group(filepath.Dir(string(g))) }

func (g Group) file(name string) string { return filepath.Join(string(g), name) }

// Restrict makes the cgroup, in which only the GPUs with these device minors can be opened.
// It may be repeated with the same minors.
func (g Group) Restrict(minors []int) error {
	if slices.Contains(minors, -1) {
		return errors.New("the driver does not tell a GPU's device number")
	}
	if err := os.Mkdir(string(g), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err := os.Stat(g.file("devices.list")); err == nil {
		return g.restrictV1(minors)
	}
	return g.restrictV2(minors)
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

// Prime makes a later Add quick. The first move after a pause waits 10 to 20 ms for the
// kernel, so this one, which moves nothing, is made while there is other work to wait for.
func Prime() {
	if own, err := Current(os.Getpid()); err == nil {
		_ = own.Add(os.Getpid())
	}
}
