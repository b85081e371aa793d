package launch

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// submitters returns the directory and the environment for the ranks. They are the leader's own, but where
// that is the job's command it does without -cwd and -V, by what Grid Engine notes of every submitter.
func submitters(dir string, env cell.Env) (string, cell.Env) {
	if filepath.Base(env.Get("JOB_SCRIPT")) != cluster.ProgramName {
		return dir, env
	}
	home, _ := filepath.EvalSymlinks(env.Get("HOME"))
	if dir == home || dir == env.Get("HOME") { // as without -cwd or -wd
		dir = cmp.Or(env.Get("SGE_O_WORKDIR"), dir)
	}
	// What -v or a profile has put ahead of the system's directories stays ahead.
	path := filepath.SplitList(env.Get("PATH"))
	system := slices.IndexFunc(append(path, "/bin"), func(entry string) bool {
		prefix := strings.TrimSuffix(strings.TrimSuffix(entry, "bin"), "s")
		return slices.Contains([]string{"/", "/usr/", "/usr/local/"}, prefix)
	})
	path = slices.Insert(path, system, filepath.SplitList(env.Get("SGE_O_PATH"))...)
	return dir, append(slices.Clip(env), "PATH="+strings.Join(path, ":"), "JOB_SCRIPT=")
}

// ofHost are the variables of Grid Engine's that differ between a job's hosts.
var ofHost = []string{
	"HOSTNAME", "HOST", "QUEUE", "ARC", "SGE_ARCH", "SGE_BINARY_PATH", "SGE_BINDING", "SGE_JOB_SPOOL_DIR", "PE_HOSTFILE",
}

// onHost returns the leader's environment as it holds on the host of an agent, which was started with own.
func onHost(leaders, own cell.Env) cell.Env {
	names := slices.Clone(ofHost)
	for _, name := range []string{"TMPDIR", "TMP"} {
		if _, err := os.Stat(leaders.Get(name)); err != nil {
			names = append(names, name)
		}
	}
	isOfHost := func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	}
	return slices.Concat(defaults, slices.DeleteFunc(slices.Clone(leaders), isOfHost), list.Where(own, isOfHost))
}

// adviceToSubmit returns the command that runs launch's own line on so many cards.
func adviceToSubmit(cards int, typed []string, env cell.Env) string {
	stored, _ := site.Load(env.CommonDir(), site.DefaultCount)
	advice := "submit this instead"
	if stored.Environment == "" {
		advice += ", once an administrator has run gpusensor setup for the whole cluster"
	}
	return fmt.Sprintf("%s: qsub -pe %s %d -cwd -V -b y %s %s",
		advice, cmp.Or(stored.Environment, site.CardsEnvironments[0]),
		cards, cluster.ProgramName, strings.Join(list.Map(typed, text.Quote), " "))
}
