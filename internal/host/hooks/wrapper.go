package hooks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/sys/wait"
)

// WrapShepherd is the task wrapper, Grid Engine's shepherd_cmd, which was started as program. It
// gives a parallel task its job's GPUs on this host, and execs the real shepherd. A job's GPUs are
// left to the prolog, which can requeue it: under the program's own name, the wrapper sees to it
// that every job has that, or is confined to none. It returns only if it fails.
func WrapShepherd(program, runDir string) (status int, err error) {
	runtime.LockOSThread() // CPU affinity and the memory policy belong to the thread that will exec
	dir, _ := syscall.Getwd()
	task, ok := spool.TaskAt(dir)
	if !ok {
		return 1, hint.Errorf("install it with gpusensor setup", "this is a shepherd_cmd for sge_execd to run in a job's spool directory")
	}
	coversQueues := filepath.Base(program) == cluster.ProgramName
	hadNoProlog := strings.EqualFold(strings.Join(task.Setting("prolog"), ""), "none")
	if !task.Parallel() {
		// Grid Engine would blame the queue for a prolog that cannot be started.
		if err = task.CheckEnvironmentFits(os.Environ()); err == nil && coversQueues {
			err = addHooks(task, program)
		}
	}
	if err != nil {
		err = fmt.Errorf("job %s on %s goes into error: %w", task.Job, task.Spool.Host(), err)
		syslog.Print(err.Error())
		task.Fail("gpusensor: " + hint.Line(err))
		return spool.StatusFailed, err
	}
	// A task cannot be requeued, and any other status would leave its qrsh hanging.
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("internal error: %v", crash)
		}
		status = StatusJobError
		err = fmt.Errorf("job %s is ended on %s: %w", task.Job, task.Spool.Host(), err)
		syslog.Print(hint.Line(err))
	}()
	task.MarkWrapped(coversQueues)
	host := state.Host{Spool: task.Spool, KnownAs: task.HostName(), Env: os.Environ()}
	inventory := host.Inventory()
	stored := lastGoodSite(host, inventory)
	if !inventory.ConfineOff && (coversQueues || stored.IsStrict(host.Name())) {
		keepMemoryOffCards(task)
	}
	shepherd, err := nextShepherd(host, stored, coversQueues)
	switch {
	case err != nil:
	case task.Parallel():
		err = asRoot(task, runDir, (*hook).acquireForTask)
	case stored.ShepherdOf(host.Name()) != "":
		err = keepPrologAlive(task, shepherd)
	case coversQueues && hadNoProlog && mayNeedNoProlog(task, host, stored): // a site's prolog runs before the job is confined
		err = asRoot(task, runDir, (*hook).skipNeedlessProlog)
	}
	if err == nil {
		arguments := []string{fmt.Sprint("sge_shepherd-", task.Job.Number), "-bg"}
		if err = syscall.Exec(shepherd, arguments, os.Environ()); errors.Is(err, syscall.ENOEXEC) { // a script without #!
			err = syscall.Exec("/bin/sh", []string{"sh", shepherd, "-bg"}, os.Environ())
		}
		err = fmt.Errorf("cannot run %s: %w", shepherd, err)
	}
	return StatusJobError, err
}

// addHooks makes the shepherd run the hooks beside whatever prolog and epilog the job's queue has.
func addHooks(task spool.Task, program string) error {
	launcher := cluster.LauncherOf(program)
	if unix.Access(launcher, unix.X_OK) != nil {
		launcher = program
	}
	withHook := func(name, command string) string { return string(cluster.Command(command).WithHook(name, launcher)) }
	return task.EditSettings(withHook, "prolog", "epilog")
}

func lastGoodSite(host state.Host, inventory state.Inventory) site.Site {
	if inventory.Site != nil {
		return *inventory.Site
	}
	stored, _ := site.Load(host.Env.CommonDir(), site.DefaultCount) // the prolog refuses the job for a damaged one
	return stored
}

// nextShepherd returns the site's own shepherd_cmd, in whose place the wrapper stands, or else the real shepherd.
func nextShepherd(host state.Host, stored site.Site, coversQueues bool) (string, error) {
	// A script that calls the wrapper itself has run already.
	if own := stored.ShepherdOf(host.Name()); own != "" && (coversQueues || !cluster.Command(own).Calls("shepherd")) {
		return own, nil
	}
	return host.Env.Installed("sge_shepherd")
}

// shellScript matches the start of a file that a shell runs, which may lack a #! line.
var shellScript = regexp.MustCompile(`^(#!.*sh\b|#[^!]|[^#\x7f])`)

// keepPrologAlive has the shepherd stay root where a shell will start it, and the prolog has a
// terminal, as for qrsh. A shell gives up the admin user for good, and the shepherd kills such a
// prolog when it fails to return to that user.
func keepPrologAlive(task spool.Task, shepherd string) error {
	if slices.Equal(task.Setting("pty"), []string{"0"}) {
		return nil
	}
	if content, _ := os.ReadFile(shepherd); !shellScript.Match(content) {
		return nil
	}
	return task.EditSettings(toNone, "admin_user")
}

func toNone(_, _ string) string { return "none" }

func keepMemoryOffCards(task spool.Task) {
	if err := confine.KeepMemoryOffCards(); err != nil {
		syslog.Printf("the memory of job %s can spill into that of the GPUs: %v", task.Job, err)
	}
}

// asRoot does a hook's work in the wrapper. execd starts a shepherd with root as the real user
// and the admin user as the effective one.
func asRoot(task spool.Task, runDir string, work func(*hook) error) error {
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(0)); err != nil {
		return fmt.Errorf("cannot become root: %w", err)
	}
	err := work(newRootHook(task, os.Getpid(), os.Environ(), Options{RunDir: runDir}))
	return errors.Join(err, syscall.Setegid(gid), syscall.Seteuid(uid))
}

func (h *hook) acquireForTask() error {
	err := h.acquire()
	if err == nil {
		return nil
	}
	refusal := fmt.Errorf("a task of job %s on %s is refused: %w", h.Job, h.host.Name(), err)
	if !h.tellClient(refusal) {
		return err
	}
	h.host.Log(hint.Line(refusal))
	return nil
}

// mayNeedNoProlog is false for a job that seems to ask for GPUs, and while the common directory
// hangs: the wrapper has no guard to end it, as a prolog has.
func mayNeedNoProlog(task spool.Task, host state.Host, stored site.Site) bool {
	if asks, _ := task.Spool.Requests(task.Job, stored.CountNames()...); asks {
		return false
	}
	_, answers := wait.For(probeTimeout, func() error {
		_, configError := config.Load("", host.Env.CommonDir())
		_, siteError := site.Load(host.Env.CommonDir(), site.DefaultCount)
		return errors.Join(configError, siteError)
	})
	return answers
}

// skipNeedlessProlog confines a job that is charged no GPU, and so spares it the time that the
// shepherd takes to start any prolog. A job that is in doubt, or cannot be confined, is left to the prolog.
func (h *hook) skipNeedlessProlog() error {
	if asks, err := h.seemsToAskForGPUs(); asks || err != nil || h.siteError != nil {
		return nil
	}
	h.begin()
	defer h.stopPriming()
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	charge, err := h.askCharge(ctx)
	if err != nil || charge.Needs != nil || h.grantNothing(charge.Owner) != nil || h.warnings != nil {
		return nil
	}
	h.host.ForgetRefusals(h.Job)
	return file.AsOwnerOf(h.Dir, func() error { return h.EditSettings(toNone, "prolog") })
}
