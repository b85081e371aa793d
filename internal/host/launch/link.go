package launch

import (
	"encoding/gob"
	"fmt"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/text"
)

// order is from the leader, and has one field. The Work comes first, and then the Place.
type order struct {
	Work   *work
	Place  *place
	Signal syscall.Signal
	Stop   bool
}

// work is the same for all hosts.
type work struct {
	Command, Env   []string
	Dir            string
	Label, PerHost bool
}

// report is from an agent, and has one field. Cards or a Refusal answer the work, and Done comes last.
type report struct {
	Cards   *cards
	Refusal *refusal
	Failure *failure
	Done    *done
}

type cards struct{ Count int }

type refusal struct {
	Status        int
	Cause, Remedy string
}

// failure is the end of a host's first rank that failed.
type failure struct {
	Rank, Status int
	// Cards are the rank's, by the host's own numbers, and How ends a sentence about it.
	Cards []string
	How   string
}

func (f *failure) on(host string) error {
	return fmt.Errorf("rank %d failed first, on %s with %s %s: %s",
		f.Rank, host, text.Plural(len(f.Cards), "GPU", "GPUs"), text.Some(f.Cards), f.How)
}

// done has what is known to have happened to the cards of the rank that failed.
type done struct{ Faults []string }

// silence is how long a host may not answer before it counts as dead. Its kernel does the answering,
// so a job that is suspended or swapping is not given up.
const silence = 20 * time.Second

// link is the connection between the leader and an agent.
type link struct {
	net.Conn
	in  *gob.Decoder
	out *gob.Encoder
}

func newLink(connection net.Conn) *link {
	tcp := connection.(*net.TCPConn)
	const probes = 10
	_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{
		Enable: true, Idle: silence / probes, Interval: silence / probes, Count: probes,
	})
	if raw, err := tcp.SyscallConn(); err == nil { // no probe is sent while a message is on its way
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
		})
	}
	return &link{connection, gob.NewDecoder(connection), gob.NewEncoder(connection)}
}
