package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/host/rank"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
)

var (
	// notices are the signals by which Grid Engine lets a job know that it is about to be stopped or killed.
	notices = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU, syscall.SIGTERM}
	// passedOn leaves a signal ignored that is, as under nohup.
	passedOn = append(slices.DeleteFunc([]os.Signal{syscall.SIGINT, syscall.SIGHUP}, signal.Ignored), notices...)
)

const (
	tick = 100 * time.Millisecond
	// Ranks that must stop get SIGTERM after termDelay, in which they can print their own errors, and
	// SIGKILL after killDelay. One that a hung driver holds is left behind after giveUpDelay.
	termDelay, killDelay, giveUpDelay = time.Second / 2, 5 * time.Second, 15 * time.Second
	// checkpointTime is how long after a notice the ranks may go on though one has failed.
	// It is a queue's usual notify.
	checkpointTime = time.Minute
	// echoTime is how far apart the leader and an agent may get one signal that Grid Engine sends to both.
	echoTime = time.Second
	// faultTimeout bounds the look at a failed rank's cards.
	faultTimeout = 5 * time.Second
)

// ranks are the processes of one host. They stay in the agent's process group, which is the one that
// Grid Engine suspends, notifies and kills.
type ranks struct {
	*agent
	place
	shares [][]rank.GPU
	// running has the local rank of each process id.
	running map[int]int
	output  sync.WaitGroup
	shared  sharedOutput
	// failed are the GPUs of the first rank that has failed.
	failed []rank.GPU

	// received has when this process last got each signal itself, and due those that the leader has passed on.
	received, due map[os.Signal]time.Time
	// noticed is when the last of the notices came, and stopped when the ranks were to stop.
	noticed, stopped time.Time
	terminated       bool
}

// exit is the end of a child.
type exit struct {
	pid    int
	status unix.WaitStatus
}

// run returns when the ranks have ended, with all that they have started.
func (a *agent) run(p place, orders <-chan order, signals <-chan os.Signal) {
	r := &ranks{agent: a, place: p, running: map[int]int{}}
	r.received, r.due = map[os.Signal]time.Time{}, map[os.Signal]time.Time{}
	for len(signals) > 0 { // the ranks have not had these
		<-signals
	}
	r.start()
	if r.watch(orders, signals) {
		awaitReader(r.output.Wait, &r.shared, orders)
	} else {
		wait.Done(exitTimeout, r.output.Wait)
	}
	var faults []string
	if r.failed != nil {
		faults, _ = wait.For(faultTimeout, func() []string { return r.Faults(r.failed) })
	}
	r.tell(report{Done: &done{faults}})
}

// awaitReader waits until the output is written, however slow its reader is. It gives up if the leader is gone, or if
// nothing comes, as when a rank has passed its output on to some other process.
func awaitReader(awaitOutput func(), output *sharedOutput, orders <-chan order) {
	written := make(chan struct{})
	go func() {
		awaitOutput()
		close(written)
	}()
	for timeout := time.Tick(exitTimeout); ; {
		select {
		case <-written:
			return
		case _, isLinked := <-orders:
			if !isLinked {
				orders = nil
			}
		case <-timeout:
			if orders == nil || output.isQuiet() {
				return
			}
		}
	}
}

func (r *ranks) start() {
	runtime.LockOSThread() // a child has the CPUs of the thread that starts it, and dies with that
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	gpus := r.supply.GPUs[:r.Cards]
	r.shares = rank.PickedByRank(gpus, r.Ranks)
	allowed, err := cpus.Affinity(0)
	defer func() { _ = cpus.BindThread(allowed) }()
	cpusOf := rank.CPUs(r.topology, allowed, rank.Nodes(r.shares))
	for local := range r.Ranks {
		if err == nil {
			err = cpus.BindThread(cpusOf(local))
		}
		if err == nil {
			environment := slices.Concat(os.Environ(), r.supply.Narrowed(gpus), r.variables(local, r.PerHost))
			err = r.startRank(local, environment)
		}
		if err != nil {
			r.fail(local, 126, "it cannot be started: "+err.Error())
			return
		}
	}
}

func (r *ranks) startRank(local int, env []string) error {
	var pipes [2]*os.File
	for i, to := range []io.Writer{os.Stdout, os.Stderr} {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		defer func() { _ = writer.Close() }()
		pipes[i] = writer
		stream := &lines{to: to, shared: &r.shared, longest: longestLine}
		if r.Label {
			stream.label = strconv.Itoa(r.FirstRank+local) + ": "
		}
		r.output.Go(func() {
			_, _ = io.Copy(stream, reader)
			stream.flush()
			_ = reader.Close()
		})
	}
	command := exec.Cmd{
		Path: r.program, Args: r.Command, Env: env, Stdout: pipes[0], Stderr: pipes[1],
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	}
	if err := command.Start(); err != nil {
		return err
	}
	r.running[command.Process.Pid] = local
	return command.Process.Release()
}

// reap yields the ends of the ranks and of the orphans that they leave, until this process has no child.
func reap(exits chan<- exit) {
	defer close(exits)
	for {
		var status unix.WaitStatus
		if pid, err := unix.Wait4(-1, &status, 0, nil); err == nil {
			exits <- exit{pid, status}
		} else if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// watch reports whether all processes have ended.
func (r *ranks) watch(orders <-chan order, signals <-chan os.Signal) bool {
	exits, ticker := make(chan exit), time.NewTicker(tick)
	defer ticker.Stop()
	go reap(exits)
	for {
		select {
		case e, anyLeft := <-exits:
			if !anyLeft {
				return true
			}
			r.noteExit(e)
		case received := <-signals:
			r.noteSignal(received, r.received)
		case o, isLinked := <-orders:
			switch {
			case !isLinked:
				orders, r.noticed = nil, time.Time{}
				r.stop()
			case o.Stop:
				r.stop()
			default:
				r.noteSignal(o.Signal, r.due)
			}
		case now := <-ticker.C:
			if r.passSignalsOn(now); !r.goOnStopping(now) {
				return false
			}
		}
	}
}

func (r *ranks) noteExit(e exit) {
	local, isRank := r.running[e.pid]
	delete(r.running, e.pid)
	switch {
	case !isRank:
	case e.status.Signaled():
		r.fail(local, 128+int(e.status.Signal()), "it was killed by "+unix.SignalName(e.status.Signal()))
	case e.status.ExitStatus() != 0:
		r.fail(local, e.status.ExitStatus(), fmt.Sprintf("it exited with status %d", e.status.ExitStatus()))
	}
	if len(r.running) == 0 { // for what they have left behind
		r.stop()
	}
}

func (r *ranks) fail(local, status int, how string) {
	if r.failed == nil && r.stopped.IsZero() {
		r.failed = r.shares[local]
		numbers := text.Distinct(list.Map(r.failed, r.supply.HostNumber))
		r.tell(report{Failure: &failure{r.FirstRank + local, status, numbers, how}})
	}
	r.stop()
}

func (r *ranks) stop() {
	if r.stopped.IsZero() {
		r.stopped = time.Now()
	}
}

func (r *ranks) noteSignal(received os.Signal, times map[os.Signal]time.Time) {
	if times[received] = time.Now(); slices.Contains(notices, received) {
		r.noticed = time.Now()
	}
}

// passSignalsOn gives the ranks each signal once: they have had those that came to this process too.
func (r *ranks) passSignalsOn(now time.Time) {
	for passed, at := range r.due {
		if now.Sub(at) < echoTime {
			continue
		}
		if delete(r.due, passed); at.Sub(r.received[passed]) > echoTime {
			for pid := range r.running {
				_ = syscall.Kill(pid, passed.(syscall.Signal))
			}
		}
	}
}

// goOnStopping reports false once there is no more hope of ending the ranks.
func (r *ranks) goOnStopping(now time.Time) bool {
	if r.stopped.IsZero() {
		return true
	}
	if len(r.running) > 0 && !r.terminated && now.Sub(r.noticed) < checkpointTime {
		r.stopped = now
	}
	switch waited := now.Sub(r.stopped); {
	case waited > killDelay:
		signalDescendants(syscall.SIGKILL)
		return waited < giveUpDelay
	case waited > termDelay && !r.terminated:
		r.terminated = true
		signalDescendants(syscall.SIGTERM)
	}
	return true
}

// signalDescendants also reaches those in sessions of their own, as torchrun's workers are.
func signalDescendants(signal syscall.Signal) {
	children := map[int][]int{}
	for pid, p := range proc.All() {
		children[p.Parent] = append(children[p.Parent], pid)
	}
	for pids := children[os.Getpid()]; len(pids) > 0; pids = append(pids[1:], children[pids[0]]...) {
		_ = syscall.Kill(pids[0], signal)
	}
}
