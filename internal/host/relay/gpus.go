package relay

import (
	"encoding/gob"
	"errors"
	"net"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hardware/source"
)

// patience is how long a hook waits for the sensor, which may be held up by a hung file server.
const patience = 2 * time.Second

// GPUs is a hook's source of snapshots: the sensor while that answers, and else a helper of the
// hook's own. It must be closed, which the sensor takes as the sign to look at the grants.
type GPUs struct {
	socket string
	own    *source.Source
	// connection is nil once the sensor has failed to answer.
	connection net.Conn
	requests   *gob.Encoder
	replies    *gob.Decoder
	deadline   time.Time
}

// Open does not start the driver yet. A recorded host is never read through the sensor.
func Open(socket string, own *source.Source) *GPUs {
	g := &GPUs{socket: socket, own: own}
	if own.Replay == "" {
		g.connect()
	}
	return g
}

func (g *GPUs) connect() {
	if connection, err := net.DialTimeout("unix", g.socket, patience); err == nil {
		g.connection, g.requests, g.replies = connection, gob.NewEncoder(connection), gob.NewDecoder(connection)
	}
}

// SetDeadline has every read fail that would end later.
func (g *GPUs) SetDeadline(deadline time.Time) { g.deadline = deadline }

// within cuts a timeout to the deadline. It leaves a driver that is quick the time to answer.
func (g *GPUs) within(timeout time.Duration) time.Duration {
	if g.deadline.IsZero() {
		return timeout
	}
	return min(timeout, max(time.Until(g.deadline).Round(100*time.Millisecond), 300*time.Millisecond))
}

// Prefetch starts the driver in the background, if there is no sensor to ask.
func (g *GPUs) Prefetch() {
	if g.connection == nil {
		g.own.Prefetch()
	}
}

// Read returns the GPUs as they are now.
func (g *GPUs) Read() gpu.Snapshot {
	if answer, served := g.ask(request{}); served {
		return answer.Snapshot
	}
	g.own.Timeouts = driver.Timeouts{Read: g.within(g.own.Timeouts.Read), Start: g.within(g.own.Timeouts.Start)}
	return g.own.Read()
}

// LimitMemory is [source.Source.LimitMemory].
func (g *GPUs) LimitMemory(limit driver.MemoryLimit) error {
	answer, served := g.ask(request{Limit: &limit})
	switch {
	case !served:
		return g.own.LimitMemory(limit)
	case answer.CannotLimit:
		return driver.ErrCannotLimit
	case answer.Failure != "":
		return errors.New(answer.Failure)
	}
	return nil
}

func (g *GPUs) ask(asked request) (answer reply, served bool) {
	if g.connection == nil {
		return reply{}, false
	}
	_ = g.connection.SetDeadline(time.Now().Add(g.within(patience)))
	if g.requests.Encode(asked) != nil || g.replies.Decode(&answer) != nil || answer.Declined {
		g.hangUp()
		return reply{}, false
	}
	return answer, true
}

func (g *GPUs) hangUp() {
	if g.connection != nil {
		_ = g.connection.Close()
		g.connection = nil
	}
}

// Close ends the connection and the helper.
func (g *GPUs) Close() {
	if g.connection == nil && g.requests != nil { // it has hung up early
		g.connect()
	}
	g.hangUp()
	g.own.Close()
}
