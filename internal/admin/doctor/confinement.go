package doctor

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/text"
)

func (d *doctor) confinement() config.Confinement {
	jobs, _ := d.config.Jobs()
	return jobs.Confine
}

// checkConfinement tries a cgroup where execd's jobs get theirs, and looks for what is known
// to move jobs out of it.
func (d *doctor) checkConfinement(here state.Host, f facts) {
	d.section("confinement")
	execd, alive := proc.Read(here.Spool.Execd())
	if !alive {
		execd = proc.Self()
	}
	if !execd.MayRaiseLimits {
		d.note("limits-cannot-be-lifted", "execd lacks CAP_SYS_RESOURCE, so a job with h_vmem or h_data below 1G goes into error")
	}
	if d.confinement() == config.ConfineNever {
		d.note("confinement-off", "switched off")
		return
	}
	d.checkRunningJobs(here)
	if os.Geteuid() != 0 {
		d.note("confinement-not-tried", "not tried, which takes root")
		return
	}
	parent, err := here.TryConfinement(execd.PID, false)
	if err != nil {
		d.problem("confinement-unavailable", "mount -t cgroup2 none /sys/fs/cgroup, writable for sge_execd; or write \"jobs: {confine: false}\" in the configuration",
			"not available, so a job is refused or can open any GPU: %v", err)
		return
	}
	d.checkSystemd(here, f, parent, execd.PID)
	d.checkScripts(f, here.Name(), parent)
	if confine.UnderSystemd() && strings.HasPrefix(string(parent), "/sys/fs/cgroup") {
		d.checkLogins(f, here.Name())
		d.checkApptainer(parent)
	}
}

func (d *doctor) checkRunningJobs(here state.Host) {
	grants, _, _ := grant.List(here.Spool)
	for _, g := range grants {
		if cause := here.Incidents(g.JobID).Unconfined; cause != "" {
			d.problem("job-unconfined", fmt.Sprintf("remove that cause; to end the job: qdel %d", g.Number), "job %s of %s can open other jobs' GPUs: %s", g.JobID, g.Owner, cause)
		}
	}
}

func (d *doctor) checkSystemd(here state.Host, f facts, parent confine.Group, execd int) {
	if !confine.UnderSystemd() {
		return
	}
	if err := parent.CheckSafeFromSystemd(execd); err != nil {
		d.failed("cgroup-unsafe", err, "")
	} else if unit := confine.UnitOf(execd); unit.Name != "" && !unit.Delegated {
		d.note("unit-not-delegated", "%s lacks Delegate=yes, so systemd does not promise to leave the jobs' cgroups alone; add it with systemctl edit", unit.Name)
	}
	_, noSlice := os.Stat(filepath.Join(here.Env.CommonDir(), "slice_name"))
	if parent.IsV1() && noSlice == nil && f.Flavour.UsesScopes() && !f.SwitchedOff(f.hostName(here.Name()), "ENABLE_SYSTEMD") {
		d.problem("scopes-with-cgroup-v1", "add ENABLE_SYSTEMD=false to execd_params with qconf -mconf, or use a kernel with cgroup v2",
			"Grid Engine moves each job to a systemd scope, where a device cgroup of v1 does not hold")
	}
}

var movesProcesses = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*(cgroup\.procs|/cgroup/\S*/tasks|\bcgclassify\b|\bcgexec\b|\bsystemd-run\b).*`)
})

// checkScripts reads the site's own scripts that run after the hook or around it. In v1 only
// a move within the devices controller matters.
func (d *doctor) checkScripts(f facts, host string, parent confine.Group) {
	host = f.hostName(host)
	commands := []cluster.Command{cluster.Command(f.Setting(host, cluster.ShepherdCmd)), cluster.Command(f.stored.ShepherdOf(host))}
	for _, i := range f.Instances {
		if i.Host != host {
			continue
		}
		commands = append(commands, i.Hook("prolog", f.Configurations), cluster.Command(i.Get("starter_method")))
		for _, environment := range f.EnvironmentsOf(i) {
			commands = append(commands, cluster.Command(environment.Get("start_proc_args")))
		}
	}
	moving := map[string]string{}
	for _, command := range commands {
		script := command.ScriptAfterHook()
		if line := movesProcesses().FindString(script); line != "" && (!parent.IsV1() || strings.Contains(script, "devices")) {
			// The cgroups of other controllers of v1 are apart from that of v2 too.
			if !otherControllerOfV1().MatchString(line) {
				moving[command.Program()] = strings.TrimSpace(line)
			}
		}
	}
	for _, program := range slices.Sorted(maps.Keys(moving)) {
		d.problem("script-moves-jobs", "move the job before gpusensor's prolog runs, or only to a cgroup inside its own",
			"%s seems to move jobs to another cgroup, where they can open any GPU until the next load report: %s", program, text.Cut(moving[program], 100))
	}
}

func otherControllerOfV1() *regexp.Regexp {
	const controllers = `(cpu|cpuacct|cpu,cpuacct|cpuset|memory|freezer|blkio|pids)`
	return regexp.MustCompile(`/cgroup/` + controllers + `/|-g ` + controllers + `:`)
}

func (d *doctor) checkLogins(f facts, host string) {
	var throughSSH []string
	for _, daemon := range []string{"qlogin_daemon", "rlogin_daemon", "rsh_daemon"} {
		if strings.Contains(f.Setting(f.hostName(host), daemon), "sshd") {
			throughSSH = append(throughSSH, daemon)
		}
	}
	if file := findPAMSystemd("sshd", 0); throughSSH != nil && file != "" {
		d.problem("pam-moves-jobs", "set them to builtin with qconf -mconf, or give that sshd a PAM service without pam_systemd",
			"sshd serves %s, and pam_systemd in %s moves its sessions out of the job's cgroup", strings.Join(throughSSH, " and "), file)
	}
}

// findPAMSystemd returns the file through which a PAM service uses pam_systemd, or "".
func findPAMSystemd(service string, depth int) string {
	path := filepath.Join("/etc/pam.d", service)
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if strings.Contains(line, "pam_systemd.so") {
			return path
		}
		includes := slices.ContainsFunc(words, func(word string) bool { return word == "@include" || word == "include" || word == "substack" })
		if includes && depth < 4 {
			if file := findPAMSystemd(words[len(words)-1], depth+1); file != "" {
				return file
			}
		}
	}
	return ""
}

func (d *doctor) checkApptainer(parent confine.Group) {
	for _, path := range []string{"/etc/apptainer/apptainer.conf", "/usr/local/etc/apptainer/apptainer.conf", "/etc/singularity/singularity.conf"} {
		content, err := os.ReadFile(path)
		if err == nil && !parent.IsV1() && !regexp.MustCompile(`(?m)^\s*systemd cgroups\s*=\s*no`).Match(content) {
			d.note("apptainer-instances", "an Apptainer instance that a job starts gets a cgroup of its own, outside the job's; \"systemd cgroups = no\" in %s prevents that", path)
		}
	}
}
