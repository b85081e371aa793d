// Package hooks is what Grid Engine runs around a job. The prolog grants the job its GPUs or
// refuses it, the epilog takes them back, and the task wrapper does the prolog's work for the
// tasks of a parallel job.
//
// A hook trusts neither its environment nor its working directory, because the submitter
// chooses both. It finds the job through its shepherd, uses execd's environment, and asks
// qmaster for the request.
package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/state"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/text"
)

// Options say where a hook finds things.
type Options struct {
	// Config and Replay are the flags that the administrator gave the hook.
	Config, Replay string
	// RunDir is state.RunDir on a real host.
	RunDir string
}

// ErrNotInAJob says that the hook was not started by Grid Engine.
var ErrNotInAJob = errors.New("this is a hook for Grid Engine to run, and there is no sge_shepherd above it")

// hook is one run of a hook.
type hook struct {
	spool.Task
	host state.Host
	// shepherd is the pid of the process that will start the job.
	shepherd int
	// stopPriming ends confine.Prime, if that was started.
	stopPriming func()
	started     time.Time
	// deadline is when all waits end.
	deadline time.Time
	// requestsCount is [spool.Dir.Requests] for the job and the site's counts.
	requestsCount func() (bool, error)
	// immediate says that qmaster has shown the job to have "-now y".
	immediate bool
	// stderr is zero unless this is the prolog of a batch job.
	stderr file.Output
	// ownsStatus says that the shepherd gets the hook's exit status.
	ownsStatus bool
	// orders are the host's, once qmaster has told them.
	orders    []attribute.Order
	hasOrders bool
	// titles and elsewhere are for the usage record.
	titles    qstat.Titles
	elsewhere []usage.Booking
	// loggedXIDs are those in the kernel's log that the load sensor has not handled yet.
	loggedXIDs []kernellog.XID
	// warnings are for the job's output.
	warnings []string

	config config.Config
	jobs   config.Jobs
	site   site.Site
	// configError refuses only jobs with GPUs; the others do not need the configuration.
	configError error
	// siteError refuses all jobs, since without the site it is unknown which ask for GPUs.
	siteError error
}

// findHook returns the hook for the job whose shepherd started this process.
func findHook(options Options) (*hook, error) {
	task, shepherd, err := findTask(options.RunDir)
	if err != nil {
		return nil, err
	}
	if os.Geteuid() != 0 {
		host, err := state.Open(options.RunDir)
		if err != nil {
			return nil, err
		}
		return newHook(task, shepherd.PID, host, options), nil
	}
	environment, err := shepherd.Environ()
	if err != nil {
		return nil, err
	}
	return newRootHook(task, shepherd.PID, environment, options), nil
}

// findTask returns the job whose shepherd started this process, and limits the guard to its time.
// It reads nothing in the common directory.
func findTask(runDir string) (task spool.Task, shepherd procfs.Proc, err error) {
	pid, ok := proc.Self().Shepherd()
	if !ok {
		const remedy = "install it with gpusensor setup; where /proc is mounted with hidepid, it must run as root"
		return task, shepherd, hint.With(ErrNotInAJob, remedy)
	}
	if shepherd, err = procfs.NewProc(pid); err != nil {
		return task, shepherd, err
	}
	if os.Geteuid() == 0 {
		task, err = taskOfShepherd(shepherd)
	} else {
		task, err = announcedTask(pid, runDir)
	}
	if err == nil {
		limitGuard(task)
	}
	return task, shepherd, err
}

// taskOfShepherd needs root.
func taskOfShepherd(shepherd procfs.Proc) (spool.Task, error) {
	dir, err := shepherd.Cwd()
	task, ok := spool.TaskAt(dir)
	if err == nil && !ok {
		err = fmt.Errorf("the shepherd's directory %s is not a job's", dir)
	}
	return task, err
}

// announcedTask relies on what the load sensor announced, since only root can read the
// shepherd's directory.
func announcedTask(shepherd int, runDir string) (spool.Task, error) {
	host, err := state.Open(runDir)
	if err != nil {
		return spool.Task{}, hint.With(err, "a hook that does not run as root needs the sensor: run gpusensor setup")
	}
	task, ok := host.Spool.TaskOf(proc.Self())
	if !ok {
		err = fmt.Errorf("no job in %s has the shepherd %d", host.Spool, shepherd)
	}
	return task, err
}

// newRootHook is newHook for root, which does not need the load sensor to have run.
func newRootHook(task spool.Task, shepherd int, execdEnvironment []string, options Options) *hook {
	host := state.New(options.RunDir, task.Spool, execdEnvironment)
	announced, _ := state.Open(options.RunDir)
	if host.KnownAs = task.HostName(); host.KnownAs == "" && announced.Spool == host.Spool {
		host.KnownAs = announced.KnownAs
	}
	h := newHook(task, shepherd, host, options)
	if !h.host.RunDirComplete() {
		_ = h.host.Announce() // if it fails, so does taking the lock
	}
	return h
}

func newHook(task spool.Task, shepherd int, host state.Host, options Options) *hook {
	h := &hook{Task: task, shepherd: shepherd, host: host, started: time.Now(), stopPriming: func() {}}
	h.deadline = h.started.Add(acquireTime)
	h.configure(options)
	h.requestsCount = sync.OnceValues(func() (bool, error) { return h.Spool.Requests(h.Job, h.site.CountNames()...) })
	return h
}

// configure reads the configuration and the site file. For what is broken or gone it falls back
// on the last good values, which the inventory keeps.
func (h *hook) configure(options Options) {
	var loadError, jobsError error
	h.config, loadError = config.Load(options.Config, h.host.Env.CommonDir())
	h.config.Replay = cmp.Or(options.Replay, h.config.Replay)
	h.jobs, jobsError = h.config.Jobs()
	h.configError = cmp.Or(loadError, jobsError)
	lastGood := h.host.Inventory()
	switch {
	case h.configError == nil:
	case lastGood.ConfineRequired:
		h.jobs.Confine = config.ConfineOrRefuse
	case lastGood.ConfineOff:
		h.jobs.Confine = config.ConfineNever
	case lastGood.ConfineWaived:
		h.jobs.Confine = config.ConfineIfPossible
	}
	consumable := h.config.Consumable
	if loadError != nil {
		consumable = cmp.Or(lastGood.Consumable, consumable)
	}
	h.site, h.siteError = site.Load(h.host.Env.CommonDir(), consumable)
	if h.site.Digest == "" && lastGood.Site != nil {
		h.site, h.siteError = lastGood.Site.WithConsumable(consumable), nil
	}
}

// warn writes to the log at once, and to the job's output if the prolog succeeds.
func (h *hook) warn(warning string) {
	h.warnings = append(h.warnings, warning)
	h.host.Log(warning)
}

func printLines(out io.Writer, lines []string) {
	for _, line := range lines {
		_, _ = fmt.Fprintln(out, "gpusensor:", text.Line(line))
	}
}
