package confine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"gpusensor/internal/hint"
)

// UnderSystemd reports whether systemd runs this host.
func UnderSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// Unit is a service or a scope of systemd.
type Unit struct {
	Name string
	// Delegated says that it has Delegate=yes.
	Delegated bool
}

// UnitOf returns the unit that the process runs in, or the zero Unit.
func UnitOf(pid int) Unit {
	name := unitName(cgroupsOf(pid))
	if name == "" || !UnderSystemd() {
		return Unit{}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	answer, _ := exec.CommandContext(ctx, "/bin/systemctl", "show", "-p", "Delegate", "--", name).Output()
	return Unit{Name: name, Delegated: strings.TrimSpace(string(answer)) == "Delegate=yes"}
}

// unitName returns the innermost service or scope in systemd's own hierarchy, or "".
func unitName(cgroups []procfs.Cgroup) string {
	for _, cgroup := range cgroups {
		if !isV2(cgroup) && !slices.Contains(cgroup.Controllers, "name=systemd") {
			continue
		}
		for _, name := range slices.Backward(strings.Split(cgroup.Path, "/")) {
			if suffix := filepath.Ext(name); suffix == ".service" || suffix == ".scope" {
				return name
			}
		}
	}
	return ""
}

// CheckSafeFromSystemd fails if systemd may later move processes out of a cgroup that is made inside g,
// a cgroup of the process pid. In v1 systemd leaves alone only what is inside the cgroup of a
// unit with Delegate=yes, and newer releases make no such cgroup for the devices controller.
func (g Group) CheckSafeFromSystemd(pid int) error {
	if !g.IsV1() {
		return nil
	}
	switch unit := UnitOf(pid); {
	case unit.Name == "":
	case !unit.Delegated:
		return hint.Errorf("add Delegate=yes under [Service] with systemctl edit "+unit.Name+", and restart it",
			"%s lacks Delegate=yes, so systemd moves jobs out of their device cgroups", unit.Name)
	case !strings.Contains(string(g), "/"+unit.Name):
		return hint.Errorf("use a kernel with cgroup v2",
			"this systemd does not delegate devices to %s, so it moves jobs out of their device cgroups", unit.Name)
	}
	return nil
}

// UserManager returns the cgroup of the user's own systemd, for a g that is directly inside a session's
// scope. tmux and systemd-run --user have their programs started there. It returns "" if there
// is none in cgroup v2, and for a user who sits at the host, whose desktop runs there.
func (g Group) UserManager() Group {
	slice := g.parent().parent()
	var uid int
	if _, err := fmt.Sscanf(filepath.Base(string(slice)), "user-%d.slice", &uid); err != nil {
		return ""
	}
	manager := slice.Child(fmt.Sprintf("user@%d.service", uid))
	if !manager.Exists() || manager.IsV1() || manager.HasDesktop() {
		return ""
	}
	return manager
}

// HasDesktop reports whether g is the cgroup of the own systemd of a user who sits at the host.
func (g Group) HasDesktop() bool { return g.hasDesktop("/run/systemd/users") }

func (g Group) hasDesktop(usersDir string) bool {
	var uid int
	if _, err := fmt.Sscanf(filepath.Base(string(g)), "user@%d.service", &uid); err != nil {
		return false
	}
	sessions, _ := os.ReadFile(filepath.Join(usersDir, strconv.Itoa(uid)))
	return strings.Contains(string(sessions), "\nSEATS=seat")
}

// Scope is a systemd scope that a job is about to be moved to. The zero Scope is none.
type Scope struct{ Slice, Name string }

// markerSuffix ends the name of an empty cgroup which says that its parent, a scope, has a
// job's device filter. Only root can see a filter, but anyone can see the marker.
const markerSuffix = ".parent"

// Marker returns the marker that the job's cgroup called name gets in the scope, in g's
// hierarchy. It returns "" if systemd does not move processes in that hierarchy.
func (g Group) Marker(scope Scope, name string) (Group, error) {
	switch {
	case scope == Scope{} || !strings.HasPrefix(string(g), "/sys/fs/cgroup"):
		return "", nil
	case g.IsV1():
		return "", hint.Errorf("add ENABLE_SYSTEMD=false to execd_params, or use a kernel with cgroup v2",
			"the job is moved to the systemd scope %s, where a device cgroup of v1 does not hold", scope.Name)
	}
	// The slice a-b.slice is the cgroup a.slice/a-b.slice.
	var sliceDirs []string
	words := strings.Split(strings.TrimSuffix(scope.Slice, ".slice"), "-")
	for i := range words {
		sliceDirs = append(sliceDirs, strings.Join(words[:i+1], "-")+".slice")
	}
	top := string(g.Root())
	if at := strings.LastIndex(string(g), "/"+sliceDirs[0]+"/"); at >= 0 {
		top = string(g[:at]) // in a container, systemd's own top may be further down
	}
	return Group(filepath.Join(top, filepath.Join(sliceDirs...), scope.Name, name+markerSuffix)), nil
}

func (g Group) isMarker() bool { return strings.HasSuffix(string(g), markerSuffix) }

// RestrictScope makes the scope of the marker g, in which only these of the GPUs' device
// nodes can be opened. systemd adopts that cgroup as it is, with its filter.
func (g Group) RestrictScope(allowed []DeviceNode) error {
	if g.Exists() {
		return nil
	}
	scope := g.parent()
	if err := os.Remove(string(scope)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("an earlier scope is in the way: %w", err)
	}
	if err := os.MkdirAll(string(scope.parent()), 0o755); err != nil {
		return err
	}
	if err := scope.Restrict(allowed); err != nil {
		_ = os.Remove(string(scope))
		return err
	}
	return os.Mkdir(string(g), 0o755)
}

// removeUnusedScope removes a scope that no job was moved to, and its job's own slice. One
// that systemd has adopted is left to systemd, which would otherwise never see it become empty.
func (g Group) removeUnusedScope() {
	if _, err := os.Stat(filepath.Join("/run/systemd/transient", filepath.Base(string(g)))); err == nil {
		return
	}
	if os.Remove(string(g)) == nil && !strings.HasSuffix(string(g.parent()), "-jobs.slice") {
		_ = os.Remove(string(g.parent()))
	}
}

// Home returns the one of a job's cgroups that its processes end up in: its scope if it has
// one. It returns "" for none.
func Home(groups []Group) Group {
	if i := slices.IndexFunc(groups, Group.isMarker); i >= 0 {
		return groups[i].parent()
	}
	return cmp.Or(groups...)
}
