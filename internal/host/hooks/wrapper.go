package hooks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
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

// wrapper is one run of the task wrapper.
type wrapper struct {
	spool.Task
	// program is the path by which it was started.
	program, runDir string
	// coversQueues says that it stands in for hooks in the queues, as it does under the program's own name.
	coversQueues bool
}

// WrapShepherd is the task wrapper, Grid Engine's shepherd_cmd, which was started as program. It
// gives a parallel task its job's GPUs on this host, and execs the real shepherd. A job's GPUs are
// left to the prolog, which can requeue it: under the program's own name, the wrapper sees to it
// that every job has that, or is confined to none. It returns only if it fails.
func WrapShepherd(program, runDir string) (status int, err error) {
	runtime.LockOSThread() // CPU affinity and the memory policy belong to the thread that will exec
	dir, _ := syscall.Getwd()
	task, ok := spool.TaskAt(dir)
	if !ok {
		err = errors.New("this is a shepherd_cmd for sge_execd to run in a job's spool directory")
		return 1, hint.With(err, "install it with gpusensor setup")
	}
	w := wrapper{task, program, runDir, filepath.Base(program) == cluster.ProgramName}
	queuesProlog := cluster.Command(strings.Join(task.Setting("prolog"), ""))
	if err := w.addHooks(); err != nil {
		err = fmt.Errorf("job %s on %s goes into error: %w", task.Job, task.Spool.Host(), err)
		syslog.Print(err.Error())
		task.Fail("gpusensor: " + hint.Line(err))
		return spool.StatusFailed, err
	}
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("internal error: %v", crash)
		}
		status = StatusJobError // a task cannot be requeued, and any other status would leave its qrsh hanging
		err = fmt.Errorf("job %s is ended on %s: %w", task.Job, task.Spool.Host(), err)
		syslog.Print(hint.Line(err))
	}()
	return StatusJobError, w.run(queuesProlog)
}

// addHooks makes a job's shepherd run the hooks beside whatever prolog and epilog its queue has.
func (w wrapper) addHooks() error {
	if w.Parallel() {
		return nil
	}
	// Grid Engine would blame the queue for a prolog that cannot be started.
	if err := w.CheckEnvironmentFits(os.Environ()); err != nil || !w.coversQueues {
		return err
	}
	launcher := cluster.LauncherOf(w.program)
	if unix.Access(launcher, unix.X_OK) != nil {
		launcher = w.program
	}
	withHook := func(name, command string) string { return string(cluster.Command(command).WithHook(name, launcher)) }
	w.findOwnProgram()
	return w.EditSettings(withHook, "prolog", "epilog")
}

// findOwnProgram lets "qsub -b y gpusensor …" work where the program is not on the PATH that Grid Engine gives a job.
func (w wrapper) findOwnProgram() {
	const command = "script_file"
	if slices.Equal(w.Setting(command), []string{cluster.ProgramName}) {
		_ = w.EditSettings(func(string, string) string { return w.program }, command) // else the job's own PATH is searched
	}
}

// run returns only if it fails. queuesProlog is the one that the job had before addHooks.
func (w wrapper) run(queuesProlog cluster.Command) error {
	w.MarkWrapped(w.coversQueues)
	host := state.Host{Spool: w.Spool, KnownAs: w.HostName(), Env: os.Environ()}
	inventory := host.Inventory()
	stored := lastGoodSite(host, inventory)
	if !inventory.ConfineOff && (w.coversQueues || stored.MustConfine(host.Name())) {
		if err := confine.KeepMemoryOffCards(); err != nil {
			syslog.Printf("the memory of job %s can spill into that of the GPUs: %v", w.Job, err)
		}
	}
	next, err := w.nextShepherd(host.Env, stored.ShepherdOf(host.Name()))
	if err != nil {
		return err
	}
	if w.Parallel() {
		err = asRoot(func() error { return w.newHook().acquireForTask() })
	} else if err = w.keepPrologAlive(next); err == nil {
		err = w.hastenJobWithoutGPUs(stored, queuesProlog, next)
	}
	if err != nil {
		return err
	}
	return next.exec(w.Job)
}

// newHook needs root. The hook takes this process for the shepherd, which it is about to become.
func (w wrapper) newHook() *hook {
	return newRootHook(w.Task, os.Getpid(), os.Environ(), Options{RunDir: w.runDir})
}

func lastGoodSite(host state.Host, inventory state.Inventory) site.Site {
	if inventory.Site != nil {
		return *inventory.Site
	}
	stored, _ := site.Load(host.Env.CommonDir(), site.DefaultCount) // the prolog refuses the job for a damaged one
	return stored
}

// asRoot runs work as root. execd starts a shepherd with root as the real user and the admin
// user as the effective one.
func asRoot(work func() error) error {
	uid, gid := os.Geteuid(), os.Getegid()
	if err := errors.Join(syscall.Seteuid(0), syscall.Setegid(0)); err != nil {
		return fmt.Errorf("cannot become root: %w", err)
	}
	return errors.Join(work(), syscall.Setegid(gid), syscall.Seteuid(uid))
}
