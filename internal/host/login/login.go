// Package login keeps logins by ssh to the GPUs of their user's jobs. sshd runs it through
// pam_exec and the launcher, which drops the session's environment and limits and bounds its time.
// Whatever fails leaves the login as it would be without gpusensor.
package login

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/sys/wait"
)

// timeout leaves the time to log before the launcher gives up.
const timeout = 4 * time.Second

// usualAdministrators are the exempt groups if none are named.
var usualAdministrators = []string{"wheel", "sudo"}

// Confine confines the session that sshd is opening for the user, unless that is root or in an
// exempt group. Its error is also logged, since nobody sees the output.
func Confine(runDir, name string, exempt []string) error {
	err, inTime := wait.For(timeout, func() error { return confine(runDir, name, exempt) })
	if !inTime {
		err = fmt.Errorf("the user's groups, the host's lock or its spool took over %v", timeout)
	}
	if err != nil {
		syslog.Printf("a login of %q may not be kept to its jobs' GPUs: %s", name, hint.Line(err))
	}
	return err
}

func confine(runDir, name string, exempt []string) error {
	// Any other process, such as the sshd that listens, would take all later logins with it.
	launcher, _ := proc.Read(proc.Self().Parent)
	sshd, _ := proc.Read(launcher.Parent)
	if launcher.Name != cluster.HookName || !strings.HasPrefix(sshd.Name, "sshd") {
		return hint.With(errors.New("this is for sshd to run through the launcher"), "put this in "+ServiceFile+": "+Line)
	}
	host, err := state.Open(runDir)
	if err != nil {
		return err
	}
	if _, inJob := sshd.Shepherd(); inJob {
		return returnToJob(host, sshd)
	}
	account, err := user.Lookup(name)
	if err != nil {
		return err
	}
	if isExempt, err := isExempt(account, exempt); isExempt || err != nil {
		return err
	}
	return host.Locked(timeout, func() error { return host.ConfineLogin(account.Username, sshd.PID) })
}

// returnToJob is for the sshd that serves a qlogin or qrsh, which pam_systemd takes out of its job's cgroup.
func returnToJob(host state.Host, sshd proc.Process) error {
	task, found := host.Spool.TaskOf(sshd)
	if !found || !host.HasCgroupNote(task.Job) {
		return nil // the job is not confined
	}
	return host.Locked(timeout, func() error {
		g, granted, err := grant.Of(host.Spool, task.Job)
		if !granted {
			return err
		}
		return host.Confine(g, state.Confinement{PID: sshd.PID})
	})
}

func isExempt(account *user.User, groups []string) (bool, error) {
	if account.Uid == "0" {
		return true, nil
	}
	areNamed := len(groups) > 0
	if !areNamed {
		groups = usualAdministrators
	}
	own, err := account.GroupIds()
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(groups, func(name string) bool {
		group, err := user.LookupGroup(name)
		if err != nil && areNamed {
			syslog.Printf("the exempt group %q is passed over: %v", name, err)
		}
		return err == nil && slices.Contains(own, group.Gid)
	}), nil
}
