package driver

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/sys/proc"
)

// role is what a process is to the host.
type role int

const (
	// usersProgram occupies its card, unless it only draws and does so for a desktop.
	usersProgram role = iota
	// jobsProgram is never a resident, whatever it is called.
	jobsProgram
	displayServer
	mpsServer
	agent
)

// knownPrograms stay on a card and leave it free for a job.
var knownPrograms = []struct {
	role  role
	names []string
}{
	{displayServer, []string{
		"X", "Xorg", "Xwayland", "Xvnc", "Xdcv", "dcvagent", "nxnode.bin",
		"gnome-shell", "gnome-remote-desktop-daemon", "mutter",
		"kwin_wayland", "kwin_x11", "cinnamon", "xfwm4", "marco", "picom", "weston",
		"sway", "labwc", "niri", "Hyprland", "cosmic-comp",
	}},
	{mpsServer, []string{"nvidia-cuda-mps-server"}},
	{agent, []string{
		"nv-hostengine", "dcgm-exporter", "nvidia-persistenced", "nvidia-powerd", "nvidia-smi", "nvtop",
		"gpud", "netdata", "telegraf",
	}},
}

// identity is what /proc says of a listed process. That of one which cannot be seen is zero.
type identity struct {
	role role
	name string
	uid  int
	seen bool
}

// identify takes the programs that the site names, each a name or a full path, for agents.
func identify(pid int, sitesPrograms []string) identity {
	process, visible := proc.Read(pid)
	if !visible {
		return identity{}
	}
	id := identity{name: process.Name, uid: process.RealUID, seen: true}
	if process.InJob() {
		id.role = jobsProgram
		return id
	}
	for _, known := range knownPrograms {
		if at := slices.IndexFunc(known.names, process.HasName); at >= 0 && isInstalled(process) {
			id.role, id.name = known.role, known.names[at]
			return id
		}
	}
	if at := slices.IndexFunc(sitesPrograms, func(program string) bool { return runs(process, program) }); at >= 0 {
		id.role, id.name = agent, filepath.Base(sitesPrograms[at])
	}
	return id
}

// isInstalled tells a program of the system from one that a user has given its name. A reader
// who may not look takes the name at its word.
func isInstalled(process proc.Process) bool {
	if process.IsSystems() {
		return true
	}
	path, owner, err := process.Executable()
	return errors.Is(err, fs.ErrPermission) ||
		err == nil && owner == 0 && strings.HasPrefix(filepath.Base(path), process.Name)
}

func runs(process proc.Process, program string) bool {
	if !filepath.IsAbs(program) {
		return process.HasName(program)
	}
	path, _, err := process.Executable()
	if errors.Is(err, fs.ErrPermission) {
		return process.HasName(filepath.Base(program))
	}
	target, _ := filepath.EvalSymlinks(program)
	return err == nil && (path == program || path == target)
}

// identities looks each process up once, for as long as it stays on some card.
type identities struct {
	sitesPrograms []string
	// recent are those that were asked for since the last call of age, and older those of the turn before.
	recent, older map[int]identity
}

// age begins a read of all cards, with the site's programs as they are now.
func (all *identities) age(sitesPrograms []string) {
	all.recent, all.older = nil, all.recent
	if !slices.Equal(sitesPrograms, all.sitesPrograms) {
		all.sitesPrograms, all.older = sitesPrograms, nil
	}
}

func (all *identities) of(pid int) identity {
	id, known := all.recent[pid]
	if known {
		return id
	}
	if id = all.older[pid]; !id.seen {
		id = identify(pid, all.sitesPrograms)
	}
	if all.recent == nil {
		all.recent = map[int]identity{}
	}
	all.recent[pid] = id
	return id
}

// desktopBytes is more than a window takes. A renderer that somebody has left takes more.
const desktopBytes = 1 << 30

// withoutResidents divides a listing. A small process that only draws is a desktop's if the card has a
// display, or its user runs a display server there. mayHaveClients says that the card works, so
// that an MPS server which hides its clients stands for them.
func (l listing) withoutResidents(
	identityOf func(pid int) identity, hasDisplay, mayHaveClients bool,
) (rest listing, residents []gpu.Resident) {
	rest, rest.processes = l, nil
	for _, process := range l.processes {
		id := identityOf(process.pid)
		servesItsUser := func(other listed) bool {
			server := identityOf(other.pid)
			return server.role == displayServer && server.uid == id.uid
		}
		desktop := id.role == displayServer ||
			id.role == usersProgram && id.seen && process.onlyGraphics && process.bytes < desktopBytes &&
				(hasDisplay || slices.ContainsFunc(l.processes, servesItsUser))
		if desktop || id.role == agent || id.role == mpsServer && (!l.hidesMPSClients || !mayHaveClients) {
			residents = append(residents, gpu.Resident{
				PID: process.pid, Name: id.name, Bytes: process.bytes, Desktop: desktop,
			})
		} else {
			rest.processes = append(rest.processes, process)
		}
	}
	return rest, residents
}
