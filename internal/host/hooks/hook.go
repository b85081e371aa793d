// Package hooks is the hooks that Grid Engine runs around a job: prolog, epilog and task wrapper.
//
// They take nothing from their own environment or directory, which are the submitter's.
// The job is found through its shepherd, the environment is execd's, and the request is
// qmaster's.
package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/kernellog"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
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
	host     state.Host
	shepherd int
	priming  sync.WaitGroup
	arrived  time.Time
	// immediate says that qmaster has shown the job to have "-now y".
	immediate  bool
	loggedXIDs []kernellog.XID
	// warnings are for the job's output.
	warnings []string

	config config.Config
	jobs   config.Jobs
	site   site.Site
	// configError holds up only jobs that need the configuration: those with GPUs.
	configError error
}

// underShepherd returns the hook of the shepherd that started this process.
func underShepherd(options Options) (*hook, error) {
	shepherd, ok := proc.Self().Shepherd()
	if !ok {
		return nil, hint.With(ErrNotInAJob, "install it with gpusensor setup --queue; where /proc is mounted with hidepid, it must run as root")
	}
	if os.Geteuid() == 0 {
		dir, dirError := os.Readlink(fmt.Sprintf("/proc/%d/cwd", shepherd))
		environment, envError := os.ReadFile(fmt.Sprintf("/proc/%d/environ", shepherd))
		if task, ok := spool.TaskAt(dir); ok && envError == nil {
			return asRoot(task, shepherd, strings.Split(string(environment), "\x00"), options), nil
		}
		return nil, cmp.Or(dirError, envError, fmt.Errorf("the shepherd's directory %s is not a job's", dir))
	}
	// Only root can look into the shepherd; anyone else goes by what the sensor announced.
	n, err := state.Open(options.RunDir)
	if err != nil {
		return nil, hint.With(err, "a hook that does not run as root needs the sensor: run gpusensor setup")
	}
	task, ok := n.Spool.TaskOf(proc.Self())
	if !ok {
		return nil, fmt.Errorf("no job in %s has the shepherd %d", n.Spool, shepherd)
	}
	h := &hook{Task: task, host: n, shepherd: shepherd}
	h.configure(options)
	return h, nil
}

func asRoot(task spool.Task, shepherd int, execdEnvironment []string, options Options) *hook {
	h := &hook{Task: task, shepherd: shepherd, host: state.New(options.RunDir, task.Spool, execdEnvironment)}
	h.configure(options)
	if !h.host.Intact() {
		_ = h.host.Announce() // if it fails, so does taking the lock
	}
	return h
}

func (h *hook) configure(options Options) {
	h.arrived = time.Now()
	var loadError, jobsError error
	h.config, loadError = config.Load(options.Config, h.host.Env.CommonDir())
	h.config.Replay = cmp.Or(options.Replay, h.config.Replay)
	h.jobs, jobsError = h.config.Jobs()
	h.configError = cmp.Or(loadError, jobsError)
	h.site = site.Counting(h.config.Consumable)
	if h.configError == nil {
		return
	}
	lastGood := h.host.Inventory()
	if loadError != nil {
		h.site = site.Counting(cmp.Or(lastGood.Consumable, h.config.Consumable))
	}
	if lastGood.ConfineRequired {
		h.jobs.Confine = config.ConfineOrRefuse
	}
}
