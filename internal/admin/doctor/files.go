package doctor

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/text"
)

// trustedFiles is this host's copy of what root trusts: the configuration, the site file, and each
// program that Grid Engine runs for gpusensor.
type trustedFiles struct {
	// found has them, the targets of their links, and the directories on the way to either.
	found []fileStatus
	// missing are the programs that this host runs and lacks.
	missing []string
	// common is the cell's common directory, which belongs to Grid Engine's admin user.
	common fileStatus
}

type fileStatus struct {
	path     string
	mode     fs.FileMode
	uid, gid uint32
}

func statusOf(path string, info fs.FileInfo) fileStatus {
	owner := info.Sys().(*syscall.Stat_t)
	return fileStatus{path, info.Mode(), owner.Uid, owner.Gid}
}

func (f *facts) readTrustedFiles() (files trustedFiles) {
	if info, err := os.Stat(f.CommonDir); err == nil {
		files.common = statusOf(f.CommonDir, info)
	}
	programs := f.programs()
	paths := append(f.config.File.Paths(), f.config.Replay, site.Path(f.CommonDir))
	seen := map[string]bool{}
	for _, path := range slices.Concat(paths, slices.Sorted(maps.Keys(programs))) {
		if !file.Exists(path) {
			if programs[path] {
				files.missing = append(files.missing, path)
			}
			continue
		}
		path, _ = filepath.Abs(path)
		target, _ := filepath.EvalSymlinks(path)
		for _, step := range []string{path, target} {
			for ; filepath.IsAbs(step) && !seen[step]; step = filepath.Dir(step) {
				seen[step] = true
				if info, err := os.Lstat(step); err == nil && info.Mode()&fs.ModeSymlink == 0 {
					files.found = append(files.found, statusOf(step, info))
				}
			}
		}
	}
	return files
}

// programs says of each path whether it runs on this host.
func (f *facts) programs() (runsHere map[string]bool) {
	runsHere = map[string]bool{}
	add := func(command cluster.Command, hook, host string) {
		if command.Ours() || hook != "" && command.Calls(hook) {
			runsHere[command.Program()] = runsHere[command.Program()] || cluster.SameHost(host, f.here.name)
		}
	}
	for _, h := range f.Hosts {
		for _, sensor := range cluster.SplitList(f.Setting(h.Name, "load_sensor")) {
			add(cluster.Command(sensor), "", h.Name)
		}
		add(cluster.Command(f.Setting(h.Name, cluster.ShepherdCmd)), "shepherd", h.Name)
	}
	for _, i := range f.Instances {
		add(f.hooks[i.Name()].prolog, "prolog", i.Host)
		add(f.hooks[i.Name()].epilog, "epilog", i.Host)
	}
	if jsv := f.ServerJSV(); filepath.Dir(jsv.Program()) != f.CommonDir {
		add(jsv, "", f.qmaster)
	} else if jsv.Ours() { // a script that is missing has a check of its own
		add(jsv, "", "")
		add(cluster.Command(f.goals[0].Path), "", f.qmaster)
	}
	return runsHere
}

func (f *facts) programRemedy() string {
	return "install the package here, or: " + f.setupWith("--path PATH")
}

var fileChecks = family{section: "files", ofThisHost: true, applies: always, checks: []check{
	{"program-missing", Problem, func(f *facts) []Finding {
		return about(f.trusted.missing, f.programRemedy(), "Grid Engine runs %s, which this host lacks")
	}},
	{"file-owner", Problem, func(f *facts) []Finding {
		return each(f.trusted.found, func(file fileStatus) []Finding {
			return when(file.uid != 0 && file.uid != f.trusted.common.uid, "chown root "+text.Quote(file.path),
				"%s belongs to uid %d, who could so act as root", file.path, file.uid)
		})
	}},
	{"file-writable", Problem, func(f *facts) []Finding {
		return each(f.trusted.found, func(file fileStatus) []Finding {
			groupWrites := file.mode&0o020 != 0 && file.gid != 0 && file.gid != f.trusted.common.gid
			isSticky := file.mode.IsDir() && file.mode&fs.ModeSticky != 0
			return when((groupWrites || file.mode&0o002 != 0) && !isSticky, "chmod go-w "+text.Quote(file.path),
				"others can write to %s, and so act as root", file.path)
		})
	}},
}}
