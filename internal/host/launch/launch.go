// Package launch starts a program's ranks on all the hosts of a job, and ends them together.
//
// The leader, which the user has started, runs one agent on each host: its own as a child, and the others
// through qrsh -inherit. An agent starts the ranks of its host. Their output comes back through its standard
// streams. Orders and reports take a TCP connection, whose end tells either side that the other is gone.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

const (
	// startTimeout is longer than the task wrapper takes to refuse a task.
	startTimeout = 3 * time.Minute
	// exitTimeout is how long a host's output may take to arrive once its ranks have ended.
	exitTimeout = 30 * time.Second
)

// Options say what to launch.
type Options struct {
	Command []string
	// PerHost starts one process on each host, in place of one for each card.
	PerHost bool
	// Label puts the rank in front of each line.
	Label bool
	// Agent is the command that calls [RunAgent], on any of the hosts.
	Agent []string
	// Typed is launch's own command line, for advice.
	Typed          []string
	Stdout, Stderr io.Writer
}

// leader is one run.
type leader struct {
	Options
	env     cell.Env
	hosts   []*host
	events  chan event
	signals chan os.Signal
	output  sharedOutput
	// status and failure are those of what went wrong first. failed is its host, if a rank has failed.
	status  int
	failure error
	failed  *host
}

// Run returns when all ranks have ended, with the status of the first that failed and an error that names it.
func Run(options Options) (status int, err error) {
	l := &leader{Options: options, signals: make(chan os.Signal, 16)}
	signal.Notify(l.signals, passedOn...)
	defer signal.Stop(l.signals)
	dir, err := os.Getwd()
	if err != nil {
		return 1, err
	}
	dir, l.env = submitters(dir, os.Environ())
	if l.hosts, err = hostsOf(l.env); err != nil {
		return 1, err
	}
	port, claim, err := claimPort()
	if err != nil {
		return 1, err
	}
	defer func() { _ = claim.Close() }()
	master := loopback
	listenOn := master
	if len(l.hosts) > 1 {
		master, listenOn = l.hosts[0].address, ""
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(listenOn, "0"))
	if err != nil {
		return 1, err
	}
	defer func() { _ = listener.Close() }()

	l.events = make(chan event, 8*len(l.hosts))
	l.startAgents(listener)
	if l.awaitCards(&work{Command: l.Command, Dir: dir, Env: l.env, Label: l.Label, PerHost: l.PerHost}) {
		_ = listener.Close()
		cards := list.Map(l.hosts, func(h *host) int { return h.cards })
		for i, place := range places(withoutSpare(cards, l.env), l.PerHost, master, port) {
			l.hosts[i].send(order{Place: &place})
		}
		l.awaitRanks()
	}
	if l.awaitAgents(); l.output.err != nil {
		lost := fmt.Errorf("the ranks' output is lost: %w", l.output.err)
		l.status, l.failure = max(l.status, 1), errors.Join(lost, l.failure)
	}
	if l.failed != nil {
		for _, fault := range l.failed.faults {
			l.failure = fmt.Errorf("%w\non %s, %s", l.failure, l.failed.name, fault)
		}
	}
	return l.status, l.failure
}

// fail keeps the first failure, and reports whether this is it.
func (l *leader) fail(status int, err error) (isFirst bool) {
	if isFirst = l.failure == nil; isFirst {
		l.status, l.failure = status, err
	}
	return isFirst
}

func (l *leader) hostsWhere(holds func(*host) bool) []string {
	return list.Map(list.Where(l.hosts, holds), func(h *host) string { return h.name })
}

// awaitCards reports whether every host has cards, and can run the work.
func (l *leader) awaitCards(w *work) bool {
	timeout := time.After(startTimeout)
	isAwaited := func(h *host) bool { return !h.ready }
	for l.failure == nil && slices.ContainsFunc(l.hosts, isAwaited) {
		select {
		case e := <-l.events:
			switch h := e.host; {
			case e.link != nil:
				h.link = e.link
				h.send(order{Work: w})
			case e.Refusal != nil:
				l.fail(e.Refusal.Status, hint.Errorf(e.Refusal.Remedy, "on %s: %s", h.name, e.Refusal.Cause))
			case e.Cards != nil:
				h.ready, h.cards = true, e.Cards.Count
			default:
				h.exited = h.exited || e.exited
				l.fail(1, hint.Errorf("a parallel environment needs control_slaves TRUE, and each host needs "+l.Agent[0],
					"cannot start the ranks on %s: %w", h.name, cmp.Or(e.err, io.EOF)))
			}
		case received := <-l.signals:
			if number := received.(syscall.Signal); number != syscall.SIGUSR1 && number != syscall.SIGUSR2 {
				l.fail(128+int(number), fmt.Errorf("%v before the ranks had started", number))
			}
		case <-timeout:
			l.fail(1, fmt.Errorf("no answer from %s within %v", text.Some(l.hostsWhere(isAwaited)), startTimeout))
		}
	}
	if bare := l.hostsWhere(func(h *host) bool { return h.cards == 0 }); l.failure == nil && bare != nil {
		l.fail(1, l.noCards(bare))
	}
	return l.failure == nil
}

// noCards gives the line that asks for as many on every host as the first has, or else for one for each slot.
func (l *leader) noCards(bare []string) error {
	if l.env.Get("JOB_ID") == "" {
		return hint.Errorf(adviceToSubmit(1, l.Typed, l.env), "there is no GPU on %s", bare[0])
	}
	cards := l.hosts[0].cards * len(l.hosts)
	for _, h := range l.hosts {
		if l.hosts[0].cards == 0 {
			cards += h.slots
		}
	}
	return hint.Errorf(adviceToSubmit(cards, l.Typed, l.env),
		"job %s has no GPUs on %s", l.env.Get("JOB_ID"), text.Some(bare))
}

// awaitRanks passes signals on until the ranks of all hosts have ended.
func (l *leader) awaitRanks() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if len(l.hosts) > 1 {
		go l.announceSoftLimit(ctx)
	}
	broadcast := func(o order) {
		for _, h := range l.hosts {
			h.send(o)
		}
	}
	for slices.ContainsFunc(l.hosts, func(h *host) bool { return !h.done }) {
		select {
		case received := <-l.signals:
			broadcast(order{Signal: received.(syscall.Signal)})
		case e := <-l.events:
			switch h := e.host; {
			case e.Failure != nil:
				if l.fail(e.Failure.Status, e.Failure.on(h.name)) {
					l.failed = h
					broadcast(order{Stop: true})
				}
			case e.Done != nil:
				h.done, h.faults = true, e.Done.Faults
			case e.exited: // its last reports may still be on their way
				h.exited = true
				_ = h.link.SetReadDeadline(time.Now().Add(5 * time.Second))
			case !h.done:
				h.done = true
				h.abandon()
				if errors.Is(e.err, io.EOF) {
					e.err = errors.New("they have been killed, as at a limit of the job's")
				} else if errors.Is(e.err, syscall.ETIMEDOUT) || errors.Is(e.err, syscall.EHOSTUNREACH) {
					e.err = fmt.Errorf("the host has not answered for %v", silence)
				}
				l.fail(1, fmt.Errorf("lost the ranks on %s: %w", h.name, e.err))
				broadcast(order{Stop: true})
			}
		}
	}
}

// awaitAgents lets the agents end by themselves, since Grid Engine deletes a job whose task is killed.
func (l *leader) awaitAgents() {
	for _, h := range l.hosts {
		if h.link != nil {
			_ = h.link.Close()
		}
	}
	timeout := time.Tick(exitTimeout)
	isRunning := func(h *host) bool { return !h.exited }
	for slices.ContainsFunc(l.hosts, isRunning) {
		select {
		case e := <-l.events:
			if e.host.exited = e.host.exited || e.exited; e.link != nil {
				_ = e.link.Close()
			}
		case <-timeout:
			if !l.output.isQuiet() { // a slow reader of the output is no reason to cut it short
				continue
			}
			l.fail(1, fmt.Errorf("%s did not end after the ranks there, so output may be lost",
				text.Some(l.hostsWhere(isRunning))))
			for _, h := range list.Where(l.hosts, isRunning) {
				h.abandon()
			}
		}
	}
}
