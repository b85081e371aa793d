package driver

import (
	"bufio"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

var helperArgs = []string{"gpusensor", HelperCommand}

// process is the parent's end of one helper.
type process struct {
	command  *exec.Cmd
	requests *os.File
	replies  *os.File
	buffered *bufio.Reader
	encoder  *gob.Encoder
	decoder  *gob.Decoder
	exited   chan struct{}
	// answered says that the helper has replied, if only that there is no driver.
	answered bool
	// prefetchedAt, unless zero, is when a read was asked for whose reply nobody has awaited yet.
	prefetchedAt time.Time
	// hasCards says that the helper has started NVML and read the cards.
	hasCards bool
	killed   bool
}

func startProcess(env []string) (*process, error) {
	helperRequests, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	replies, helperReplies, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, helperRequests.Close(), requests.Close())
	}
	if env == nil {
		env = os.Environ()
	}
	// The helper does one thing at a time, and starts a sixth faster if Go knows that beforehand.
	env = slices.Concat(env, []string{"GOMAXPROCS=1"})
	// /proc/self/exe is the running program, even after an upgrade has replaced its file.
	command := &exec.Cmd{
		Path: "/proc/self/exe", Args: helperArgs, Env: env,
		ExtraFiles:  []*os.File{helperRequests, helperReplies},
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	}
	err = command.Start()
	_, _ = helperRequests.Close(), helperReplies.Close()
	if err != nil {
		return nil, errors.Join(err, requests.Close(), replies.Close())
	}
	p := &process{
		command: command, requests: requests, replies: replies, buffered: bufio.NewReader(replies),
		exited: make(chan struct{}),
	}
	p.encoder, p.decoder = gob.NewEncoder(requests), gob.NewDecoder(p.buffered)
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) ask(asked request) {
	_ = p.encoder.Encode(asked) // await reports a dead helper
}

// await returns os.ErrDeadlineExceeded if no reply begins in time, and may then be called
// again. After any other error the helper must be replaced.
func (p *process) await(timeout time.Duration) (reply, error) {
	_ = p.replies.SetReadDeadline(time.Now().Add(timeout))
	if _, err := p.buffered.Peek(1); err != nil {
		return reply{}, err
	}
	_ = p.replies.SetReadDeadline(time.Now().Add(time.Second))
	var answer reply
	if err := p.decoder.Decode(&answer); err != nil {
		return reply{}, errors.New("the reply is incomplete")
	}
	p.answered = true
	p.hasCards = p.hasCards || answer.Inventory != nil
	return answer, nil
}

// end kills the helper and reports whether it has exited in time. One stuck in the kernel does not.
func (p *process) end(timeout time.Duration) bool {
	if !p.killed {
		p.killed = true
		_ = p.command.Process.Kill()
		_ = p.requests.Close()
		_ = p.replies.Close()
	}
	select {
	case <-p.exited:
		return true
	case <-time.After(timeout):
		return false
	}
}

// HelperRunsIn reports whether a helper has dir as its working directory. Only root can see
// that; for others any helper counts.
func HelperRunsIn(dir string) bool {
	all, _ := procfs.AllProcs()
	return slices.ContainsFunc(all, func(p procfs.Proc) bool {
		if !isHelper(p) {
			return false
		}
		cwd, _ := p.Cwd()
		return cwd == dir || cwd == ""
	})
}

func isHelper(p procfs.Proc) bool {
	// The name is checked first, since reading the arguments of a stuck process can hang.
	// A helper is named after /proc/self/exe.
	if name, _ := p.Comm(); name != "exe" {
		return false
	}
	args, _ := p.CmdLine()
	return slices.Equal(args, helperArgs)
}
