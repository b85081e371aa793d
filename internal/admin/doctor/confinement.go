package doctor

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/login"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/text"
)

// confinement is what a trial cgroup has shown, and what is known to move jobs out of theirs.
type confinement struct {
	cannotLiftLimits, isOff, notRoot bool
	// escaped are the running jobs that are outside their cgroups.
	escaped []escapedJob
	// With a trialError, all that follows is empty.
	trialError, systemdError error
	isV1                     bool
	triedIn                  confine.Group
	// undelegatedUnit is execd's, and usesScopes says that Grid Engine gives each job a systemd scope.
	undelegatedUnit string
	usesScopes      bool
	// scripts has, by their paths, the parts of the site's own scripts that run after the hook.
	scripts map[string]string
	// pamFile gives sshd pam_systemd without our line after it.
	pamFile string
	// apptainerFiles let Apptainer ask systemd for cgroups.
	apptainerFiles []string
}

type escapedJob struct {
	grant.Grant
	cause string
}

// readConfinement tries a cgroup where execd's jobs get theirs, unless that has worked in parent before.
func (f *facts) readConfinement(host state.Host, name string, parent confine.Group) *confinement {
	execd, alive := proc.Read(host.Spool.Execd())
	if !alive {
		execd = proc.Self()
	}
	settings, _ := f.config.Jobs()
	c := &confinement{cannotLiftLimits: !execd.MayRaiseLimits, isOff: settings.Confine == config.ConfineNever}
	if c.isOff {
		return c
	}
	grants, _, _ := grant.List(host.Spool)
	for _, g := range grants {
		if cause := host.Incidents(g.JobID).Unconfined; cause != "" {
			c.escaped = append(c.escaped, escapedJob{g, cause})
		}
	}
	if c.notRoot = os.Geteuid() != 0; c.notRoot {
		return c
	}
	if parent == "" {
		if parent, c.trialError = host.TryConfinement(execd.PID, nil); c.trialError != nil {
			return c
		}
	}
	c.triedIn, c.isV1, c.scripts = parent, parent.IsV1(), f.readLateScripts(name)
	if !confine.UnderSystemd() {
		return c
	}
	c.systemdError = parent.CheckSafeFromSystemd(execd.PID)
	if unit := confine.UnitOf(execd.PID); !unit.Delegated && c.systemdError == nil {
		c.undelegatedUnit = unit.Name
	}
	c.usesScopes = f.Flavour.UsesScopes() && file.Exists(filepath.Join(host.Env.CommonDir(), "slice_name"))
	if strings.HasPrefix(string(parent), "/sys/fs/cgroup") {
		c.apptainerFiles = findApptainerFiles()
		if sshd := login.ReadService(login.ServiceFile); !sshd.Confines {
			c.pamFile = sshd.SystemdFile
		}
	}
	return c
}

func (f *facts) readLateScripts(host string) map[string]string {
	scripts := map[string]string{}
	add := func(command string) {
		scripts[cluster.Command(command).Program()] = cluster.Command(command).ScriptAfterHook()
	}
	add(f.Setting(host, cluster.ShepherdCmd))
	add(f.Stored.ShepherdOf(host))
	for _, i := range f.Instances {
		if i.Host == host {
			add(string(f.hooks[i.Name()].prolog))
			add(i.Get("starter_method"))
			for _, environment := range f.EnvironmentsOf(i) {
				add(environment.Get("start_proc_args"))
			}
		}
	}
	return scripts
}

func findApptainerFiles() (paths []string) {
	turnedOff := regexp.MustCompile(`(?m)^\s*systemd cgroups\s*=\s*no`)
	for _, path := range []string{
		"/etc/apptainer/apptainer.conf", "/usr/local/etc/apptainer/apptainer.conf", "/etc/singularity/singularity.conf",
	} {
		if content, err := os.ReadFile(path); err == nil && !turnedOff.Match(content) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (f *facts) confinesJobs() bool { return f.here.confinement != nil }

var confinementChecks = family{section: "confinement", ofThisHost: true, applies: (*facts).confinesJobs, checks: []check{
	{"limits-cannot-be-lifted", Note, func(f *facts) []Finding {
		return when(f.here.confinement.cannotLiftLimits, noRemedy,
			"execd lacks CAP_SYS_RESOURCE, so a job with h_vmem or h_data below 1G goes into error")
	}},
	{"confinement-off", Note, func(f *facts) []Finding {
		return when(f.here.confinement.isOff, noRemedy, "jobs.confine is false, so jobs can open any card")
	}},
	{"job-unconfined", Problem, func(f *facts) (found []Finding) {
		for _, job := range f.here.confinement.escaped {
			found = append(found, finding(fmt.Sprint("remove that cause; to end the job: qdel ", job.Number),
				"job %s of %s can open other jobs' GPUs: %s", job.JobID, job.Owner, job.cause))
		}
		return found
	}},
	{"confinement-not-tried", Note, func(f *facts) []Finding {
		return when(f.here.confinement.notRoot, noRemedy, "not tried, which takes root")
	}},
	{"confinement-unavailable", Problem, func(f *facts) []Finding {
		const remedy = "mount -t cgroup2 none /sys/fs/cgroup, writable for sge_execd; " +
			`or write "jobs: {confine: false}" in the configuration`
		err := f.here.confinement.trialError
		return when(err != nil, remedy, "jobs cannot be confined, so each is refused or can open any GPU: %v", err)
	}},
	{"cgroup-unsafe", Problem, func(f *facts) []Finding {
		return failures("use a kernel with cgroup v2", f.here.confinement.systemdError)
	}},
	{"unit-not-delegated", Note, func(f *facts) []Finding {
		unit := f.here.confinement.undelegatedUnit
		return when(unit != "", "add it under [Service]: systemctl edit "+unit,
			"%s lacks Delegate=yes, so systemd does not promise to leave the jobs' cgroups alone", unit)
	}},
	{"scopes-with-cgroup-v1", Problem, func(f *facts) []Finding {
		inScopes := f.here.confinement.usesScopes && !f.SwitchedOff(f.here.name, "ENABLE_SYSTEMD")
		return when(inScopes && f.here.confinement.isV1,
			"add ENABLE_SYSTEMD=false to execd_params with qconf -mconf, or use a kernel with cgroup v2",
			"Grid Engine moves each job to a systemd scope, where a device cgroup of v1 does not hold")
	}},
	{"script-moves-jobs", Problem, scriptsThatMoveJobs},
	{"pam-moves-jobs", Problem, func(f *facts) []Finding {
		file := f.here.confinement.pamFile
		isSafe := func(daemon string) bool {
			return file == "" || !strings.Contains(f.Setting(f.here.name, daemon), "sshd")
		}
		return about(slices.DeleteFunc([]string{"qlogin_daemon", "rlogin_daemon", "rsh_daemon"}, isSafe),
			"set them to builtin with qconf -mconf, or end "+login.ServiceFile+" with: "+login.Line,
			"sshd serves %s, and pam_systemd in %s moves its sessions out of the job's cgroup", file)
	}},
	{"apptainer-instances", Note, func(f *facts) []Finding {
		if f.here.confinement.isV1 {
			return nil
		}
		return about(f.here.confinement.apptainerFiles, `write "systemd cgroups = no" in that file`,
			"by %s, an Apptainer instance that a job starts gets a cgroup of its own, outside the job's")
	}},
}}

// scriptsThatMoveJobs passes over moves in other controllers of v1, whose cgroups are apart both
// from that of devices and from that of v2.
func scriptsThatMoveJobs(f *facts) (found []Finding) {
	const others = `(cpu|cpuacct|cpu,cpuacct|cpuset|memory|freezer|blkio|pids)`
	moves := regexp.MustCompile(`(?m)^[^#\n]*(cgroup\.procs|/cgroup/\S*/tasks|\b(cgclassify|cgexec|systemd-run)\b).*`)
	inOthers := regexp.MustCompile(`/cgroup/` + others + `/|-g ` + others + `:`)
	c := f.here.confinement
	for _, path := range slices.Sorted(maps.Keys(c.scripts)) {
		line := strings.TrimSpace(moves.FindString(c.scripts[path]))
		if line != "" && !inOthers.MatchString(line) && (!c.isV1 || strings.Contains(c.scripts[path], "devices")) {
			found = append(found, finding(
				"move the job before gpusensor's prolog runs, or only to a cgroup inside its own",
				"%s seems to move jobs to another cgroup, where they can open any GPU until the next load report: %s",
				path, text.Cut(line, 100)))
		}
	}
	return found
}
