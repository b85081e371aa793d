package doctor

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
)

// checkPrograms looks at this host's copy of each program that Grid Engine runs for gpusensor.
func (d *doctor) checkPrograms(f facts) {
	d.section("programs")
	name := d.hostName()
	runsHere := map[string]bool{}
	add := func(command cluster.Command, hook, host string) {
		if command.Ours() || hook != "" && command.Calls(hook) {
			runsHere[command.Program()] = runsHere[command.Program()] || cluster.SameHost(host, name)
		}
	}
	for _, h := range f.Hosts {
		for _, sensor := range cluster.SplitList(f.Setting(h.Name, "load_sensor")) {
			add(cluster.Command(sensor), "", h.Name)
		}
		add(cluster.Command(f.Setting(h.Name, cluster.ShepherdCmd)), "shepherd", h.Name)
	}
	for _, i := range f.Instances {
		add(i.Hook("prolog", f.Configurations), "prolog", i.Host)
		add(i.Hook("epilog", f.Configurations), "epilog", i.Host)
	}
	add(cluster.Command(f.Global.Get("jsv_url")), "", cell.Env(d.Cluster.Env).Qmaster())
	for _, path := range slices.Sorted(maps.Keys(runsHere)) {
		if _, err := os.Stat(path); err == nil {
			d.checkWriters(path)
		} else if runsHere[path] {
			d.problem("program-missing", "install the package here, or: gpusensor setup --path", "Grid Engine runs %s, which this host lacks", path)
		}
	}
}

// checkWriters finds who else than root and Grid Engine's admin user could replace a file
// that root trusts: through the file, or a directory on the way to it or to a link's target.
func (d *doctor) checkWriters(path string) {
	path, _ = filepath.Abs(path)
	target, _ := filepath.EvalSymlinks(path)
	var common syscall.Stat_t
	_ = syscall.Stat(cell.Env(d.Cluster.Env).CommonDir(), &common) // whose owner is the admin user
	for _, step := range []string{path, target} {
		for ; filepath.IsAbs(step) && !slices.Contains(d.seenFiles, step); step = filepath.Dir(step) {
			d.seenFiles = append(d.seenFiles, step)
			info, err := os.Lstat(step)
			if err != nil || info.Mode()&fs.ModeSymlink != 0 {
				continue
			}
			owner := info.Sys().(*syscall.Stat_t)
			groupWrites := info.Mode()&0o020 != 0 && owner.Gid != 0 && owner.Gid != common.Gid
			if owner.Uid != 0 && owner.Uid != common.Uid {
				d.problem("file-owner", "chown root "+text.Quote(step), "%s belongs to uid %d, who could so act as root", step, owner.Uid)
			} else if sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0; (groupWrites || info.Mode()&0o002 != 0) && !sticky {
				d.problem("file-writable", "chmod go-w "+text.Quote(step), "others can write to %s, and so act as root", step)
			}
		}
	}
}
