package launch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/rank"
)

// Machine is what an agent learns of its host. It is asked in the ranks' environment.
type Machine struct {
	// Resources returns what the ranks share out.
	Resources func() (rank.Supply, cpus.Topology, error)
	// Faults returns a sentence for each thing that has happened to one of these GPUs.
	Faults func([]rank.GPU) []string
}

// agent runs the ranks of one host.
type agent struct {
	Machine
	*work
	link     *link
	program  string
	supply   rank.Supply
	topology cpus.Topology
}

// RunAgent does what the leader orders, whose address is on standard input. It takes this process over.
func RunAgent(machine Machine) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, passedOn...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the ranks must be ended even if nobody listens
	var address, token string
	if _, err := fmt.Fscanln(os.Stdin, &address, &token); err != nil {
		return fmt.Errorf("only launch itself starts an agent: %w", err)
	}
	connection, err := net.DialTimeout("tcp", address, silence)
	if err != nil {
		return hint.Errorf("the job's hosts must reach each other on any TCP port",
			"cannot reach the job's first host: %w", err)
	}
	defer func() { _ = connection.Close() }()
	if _, err := io.WriteString(connection, token); err != nil {
		return err
	}
	a := &agent{Machine: machine, link: newLink(connection)}
	orders := make(chan order)
	go func() {
		defer close(orders)
		for o := (order{}); a.link.in.Decode(&o) == nil; o = (order{}) {
			orders <- o
		}
	}()
	if a.work = (<-orders).Work; a.work == nil {
		return nil
	}
	if status, err := a.prepare(); err != nil {
		a.tell(report{Refusal: &refusal{status, err.Error(), hint.Of(err)}})
	} else {
		a.tell(report{Cards: &cards{len(a.supply.GPUs)}})
	}
	if place := (<-orders).Place; place != nil {
		a.run(*place, orders, signals)
	}
	return nil
}

func (a *agent) tell(r report) { _ = a.link.out.Encode(r) } // a broken link ends the orders

// prepare gives this process the ranks' directory and environment. With an error it returns the job's exit status.
func (a *agent) prepare() (status int, err error) {
	env := onHost(a.Env, os.Environ())
	os.Clearenv()
	for _, variable := range append(env, "PWD="+a.Dir) {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // which refuses only what no program could read
	}
	if err := os.Chdir(a.Dir); err != nil {
		return 1, hint.With(err, "start from a directory that all hosts have")
	}
	switch a.program, err = exec.LookPath(a.Command[0]); {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return 127, hint.With(err, "give its path, as in ./train; all hosts must have it")
	case err != nil && !errors.Is(err, exec.ErrDot):
		return 126, hint.With(err, "it must be executable")
	}
	a.supply, a.topology, err = a.Resources()
	return 1, err
}
