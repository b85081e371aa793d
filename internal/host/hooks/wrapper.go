package hooks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/syslog"
)

// WrapShepherd is the task wrapper, Grid Engine's shepherd_cmd, which was started as program. It
// gives a parallel task its job's GPUs on this host, and execs the real shepherd. The job itself is
// left to the prolog: under the program's own name, the wrapper sees to it that every job has that.
// It returns only if it fails.
func WrapShepherd(program, runDir string) (status int, err error) {
	runtime.LockOSThread() // CPU affinity and the memory policy belong to the thread that will exec
	dir, _ := syscall.Getwd()
	task, ok := spool.TaskAt(dir)
	if !ok {
		return 1, hint.Errorf("install it with gpusensor setup", "this is a shepherd_cmd for sge_execd to run in a job's spool directory")
	}
	coversQueues := filepath.Base(program) == cluster.ProgramName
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
	if err == nil && task.Parallel() {
		err = acquireForTask(task, runDir)
	} else if err == nil && !slices.Equal(task.Setting("pty"), []string{"0"}) && isShellScript(shepherd) {
		// A shell gives up the admin user for good. A shepherd that is started so kills a prolog
		// on a terminal, as that of qrsh is, when it fails to return to that user.
		err = task.EditSettings(func(_, _ string) string { return "none" }, "admin_user")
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

func isShellScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 128)
	n, _ := file.Read(start)
	return shellScript.Match(start[:n])
}

func keepMemoryOffCards(task spool.Task) {
	if err := confine.KeepMemoryOffCards(); err != nil {
		syslog.Printf("the memory of job %s can spill into that of the GPUs: %v", task.Job, err)
	}
}

// acquireForTask becomes root while it gives the task its GPUs. execd starts a shepherd
// with root as the real user and the admin user as the effective one.
func acquireForTask(task spool.Task, runDir string) error {
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(0)); err != nil {
		return fmt.Errorf("cannot become root: %w", err)
	}
	h := newRootHook(task, os.Getpid(), os.Environ(), Options{RunDir: runDir})
	err := h.acquire()
	if err != nil {
		refusal := fmt.Errorf("a task of job %s on %s is refused: %w", h.Job, h.host.Name(), err)
		if h.tellClient(refusal) {
			h.host.Log(hint.Line(refusal))
			err = nil
		}
	}
	return errors.Join(err, syscall.Setegid(gid), syscall.Seteuid(uid))
}
