package hooks

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/sys/syslog"

	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/proc"
)

// SiteScript says how the guard is to run a site's own prolog or epilog, so that it finds what
// it found when Grid Engine ran it directly.
type SiteScript struct {
	// IDs are the user's id, the group's, and those of all the user's groups.
	IDs []string
	// Variables, as NAME=value, are added to the guard's environment or replace what is there.
	Variables []string
}

// String returns the script's set-up as chain.h reads it: the ids, then each variable, each
// ending in a NUL, and one more NUL.
func (s SiteScript) String() string {
	return strings.Join(append([]string{strings.Join(s.IDs, " ")}, s.Variables...), "\x00") + "\x00\x00"
}

// SitesProlog prepares for a site's prolog that runs as the named user, or for "" as the job's owner.
func SitesProlog(options Options, name string) (SiteScript, error) {
	task, _, err := findTask(options.RunDir)
	if err != nil {
		return SiteScript{}, err
	}
	return siteScript(task, name)
}

// SitesEpilog is SitesProlog for an epilog. It also takes back the variables that gpusensor's
// prolog set, so that a script which locks cards of its own choice unlocks the same ones.
func SitesEpilog(options Options, name string) (SiteScript, error) {
	task, _, err := findTask(options.RunDir)
	if err != nil {
		return SiteScript{}, err
	}
	lines, _ := task.Environment()
	rest, restored := grant.WithoutVariables(lines)
	if len(rest) < len(lines) {
		if err := task.SetEnvironment(rest); err != nil {
			syslog.Printf("the site's epilog of job %s finds gpusensor's variables in its environment file: %v", task.Job, err)
		}
	}
	script, err := siteScript(task, name)
	script.Variables = append(script.Variables, restored...)
	return script, err
}

func siteScript(task spool.Task, name string) (script SiteScript, err error) {
	owner, err := task.Owner()
	if err != nil {
		return script, err
	}
	account, err := user.Lookup(cmp.Or(name, owner))
	if err != nil {
		return script, fmt.Errorf("the site's own script cannot be run: %w", err)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return script, fmt.Errorf("the site's own script cannot be run as %s: %w", account.Username, err)
	}
	script.IDs = append([]string{account.Uid, account.Gid}, groups...)
	if account.Username == owner {
		script.Variables = withheldVariables(task)
	}
	return script, nil
}

// withheldVariables returns those of the job's that Grid Engine keeps from a hook which runs
// as another user, as the guard does. TMPDIR is one.
func withheldVariables(task spool.Task) (withheld []string) {
	given := map[string]bool{}
	for _, variable := range (proc.Process{PID: os.Getppid()}).Environment() {
		name, _, _ := strings.Cut(variable, "=")
		given[name] = true
	}
	lines, _ := task.Environment()
	return slices.DeleteFunc(lines, func(line string) bool {
		name, _, isVariable := strings.Cut(line, "=")
		return !isVariable || given[name] || strings.Contains(line, "\x00")
	})
}
