package launch

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
)

const loopback = "127.0.0.1"

// host is what the leader knows of one of the job's hosts.
type host struct {
	name, address string
	slots         int
	// token tells its agent's connection from any other.
	token string
	agent *exec.Cmd
	link  *link

	cards  int
	faults []string
	// ready says that it has told its cards, done that its ranks have ended, and exited that its agent has.
	ready, done, exited bool
}

// event is a host's report, unless it has another field.
type event struct {
	host *host
	report
	link *link
	// err is why the link has ended, or the agent has exited.
	err    error
	exited bool
}

// hostsOf returns the job's hosts, this one first.
func hostsOf(env cell.Env) (hosts []*host, err error) {
	path := env.Get("PE_HOSTFILE")
	if path == "" || env.Get("PE") == "" {
		name, _ := os.Hostname()
		name, _, _ = strings.Cut(name, ".")
		return []*host{{name: name, slots: 1}}, nil
	}
	hostfile, err := os.ReadFile(path)
	for _, h := range spool.HostsIn(string(hostfile)) {
		hosts = append(hosts, &host{name: h.Name, address: h.FullName, slots: h.Slots})
	}
	if hosts == nil {
		return nil, hint.Errorf("run launch once, from the job's own script; or unset PE_HOSTFILE to stay on this host",
			"cannot read the job's hosts from %s: %v", path, err)
	}
	return hosts, nil
}

func (h *host) send(o order) { _ = h.link.out.Encode(o) } // a broken link shows when it is read

// abandon ends an agent that does not answer.
func (h *host) abandon() {
	if h.agent.Process != nil {
		_ = h.agent.Process.Kill()
	}
}

// startAgents starts them side by side, the other hosts' first.
func (l *leader) startAgents(listener net.Listener) {
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	for i, h := range slices.Backward(l.hosts) {
		h.token = fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()) // which the kernel has seeded
		leader := loopback
		if h.agent = exec.Command(l.Agent[0], l.Agent[1:]...); i > 0 {
			leader = l.hosts[0].address
			qrsh, err := l.env.Installed("qrsh")
			h.agent = exec.Command(qrsh, slices.Concat([]string{"-inherit", "-noshell", h.address}, l.Agent)...)
			// The job's notify signals would end a qrsh in its process group.
			h.agent.Err, h.agent.SysProcAttr = err, &syscall.SysProcAttr{Setpgid: true}
		}
		stdout := &lines{to: l.Stdout, shared: &l.output, longest: 2 * longestLine}
		stderr := &lines{to: l.Stderr, shared: &l.output, longest: 2 * longestLine}
		h.agent.Stdin = strings.NewReader(net.JoinHostPort(leader, port) + " " + h.token + "\n")
		h.agent.Stdout, h.agent.Stderr = stdout, stderr
		err := h.agent.Start()
		go func() {
			if err == nil {
				err = h.agent.Wait()
			}
			stdout.flush()
			stderr.flush()
			l.events <- event{host: h, exited: true, err: err}
		}()
	}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go l.listenTo(connection)
		}
	}()
}

// listenTo turns a connection into events, if it is an agent's.
func (l *leader) listenTo(connection net.Conn) {
	token := make([]byte, len(l.hosts[0].token))
	_ = connection.SetReadDeadline(time.Now().Add(startTimeout))
	_, err := io.ReadFull(connection, token)
	i := slices.IndexFunc(l.hosts, func(h *host) bool { return h.token == string(token) })
	if err != nil || i < 0 {
		_ = connection.Close()
		return
	}
	_ = connection.SetReadDeadline(time.Time{})
	link := newLink(connection)
	l.events <- event{host: l.hosts[i], link: link}
	for err == nil {
		var r report
		err = link.in.Decode(&r)
		l.events <- event{host: l.hosts[i], report: r, err: err}
	}
}
