// Package cell locates a Grid Engine cell and runs its client programs under a deadline.
package cell

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpusensor/internal/hint"
)

// Env is the environment that Grid Engine's programs run in, as NAME=value.
type Env []string

// Get returns the value of a variable, or "".
func (e Env) Get(name string) string {
	for _, variable := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// Debian's packages work without SGE_ROOT and keep the real programs behind wrappers.
const (
	debianRoot     = "/var/lib/gridengine"
	debianPrograms = "/usr/lib/gridengine"
)

func (e Env) root() string { return cmp.Or(e.Get("SGE_ROOT"), debianRoot) }

// CommonDir returns the cell's common directory.
func (e Env) CommonDir() string {
	return filepath.Join(e.root(), cmp.Or(e.Get("SGE_CELL"), "default"), "common")
}

// Qmaster returns the name of the master host, or "".
func (e Env) Qmaster() string {
	name, _ := os.ReadFile(filepath.Join(e.CommonDir(), "act_qmaster"))
	return strings.TrimSpace(string(name))
}

// Installed finds a program in the Grid Engine installation, ahead of PATH and of
// Debian's wrapper scripts, which are slow.
func (e Env) Installed(name string) (string, error) {
	var dirs []string
	if e.Get("SGE_ROOT") != "" {
		for _, arch := range append([]string{e.Get("SGE_ARCH")}, archNames(runtime.GOARCH)...) {
			dirs = append(dirs, filepath.Join(e.root(), "bin", arch))
		}
		dirs = append(dirs, debianPrograms)
	}
	return find(name, append(append(dirs, filepath.SplitList(e.Get("PATH"))...), "/usr/sbin", "/usr/bin"))
}

// Find finds a program as the user's shell would, and else in the installation.
func (e Env) Find(name string) (string, error) {
	if path, err := find(name, filepath.SplitList(e.Get("PATH"))); err == nil {
		return path, nil
	}
	return e.Installed(name)
}

func find(name string, dirs []string) (string, error) {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) &&
			!isForOtherHosts(path, runtime.GOARCH) {
			return path, nil
		}
	}
	return "", hint.Errorf("load Grid Engine's environment first: . $SGE_ROOT/default/common/settings.sh", "%w %s",
		ErrNotFound, name)
}

// Run runs the program at path in the root directory, away from any user's dot files,
// and returns its output, also when it fails.
func (e Env) Run(ctx context.Context, timeout time.Duration, path string, args ...string) ([]byte, error) {
	return e.RunAs(ctx, nil, timeout, path, args...)
}

// RunAs is Run under another user's ids, unless those are nil. That takes root. The user's dot files
// can name programs to run, so these get neither root's terminal nor more than Grid Engine's variables.
func (e Env) RunAs(
	ctx context.Context, ids *syscall.Credential, timeout time.Duration, path string, args ...string,
) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	command := exec.CommandContext(ctx, path, args...)
	var stdout, stderr bytes.Buffer
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = "/", &stdout, &stderr, time.Second
	command.Env = append(slices.Clone(e), "SGE_SINGLE_LINE=1", "LC_ALL=C")
	if ids != nil {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: ids, Setsid: true}
		command.Env = slices.DeleteFunc(command.Env, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return !strings.HasPrefix(name, "SGE_") &&
				!slices.Contains([]string{"PATH", "LD_LIBRARY_PATH", "LC_ALL"}, name)
		})
	}
	err := command.Run()
	name := strings.Join(append([]string{filepath.Base(path)}, args[:min(len(args), 1)]...), " ")
	switch {
	case err == nil && stdout.Len() == 0 && !success.Match(stderr.Bytes()) &&
		strings.Contains(stderr.String(), "commlib error"):
		// qconf -sc of Open Cluster Scheduler exits with 0 when it cannot reach qmaster.
		return nil, NewFailure(name, stderr.String())
	case err == nil:
		return stdout.Bytes(), nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, hint.Errorf(qmasterRemedy, "%s %w within %v", name, ErrTimeout, timeout)
	}
	complaints := success.ReplaceAllString(stderr.String(), "")
	message := cmp.Or(strings.TrimSpace(complaints), strings.TrimSpace(stdout.String()), err.Error())
	return stdout.Bytes(), NewFailure(name, message)
}

// success matches the lines in which qconf tells, on standard error, of what did work.
var success = regexp.MustCompile(`(?m)^\S+@\S+ (added|modified|removed) .*\n`)
