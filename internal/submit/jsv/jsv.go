// Package jsv speaks Grid Engine's job submission verifier protocol.
//
// A job's text reaches the verifier unescaped, so it can imitate any command. Were one job
// to draw two results, qmaster would take the second for the next job's. Three things rule
// that out: each START gets one result; Grid Engine falls silent after a true command until
// it is answered; and it sends no true START before it has read the last result.
package jsv

import (
	"errors"
	"io"
	"os"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/submit/policy"
)

type phase int

const (
	idle phase = iota
	receiving
	// discarding is the rest of a job that has had its result.
	discarding
)

type session struct {
	*wire
	judge      judge
	submission submission
	phase      phase
	started    bool
	// lockstep says that the peer waits for answers, as Grid Engine does and a transcript does not.
	lockstep bool
}

// Serve verifies jobs by the policy in the watched configuration, until QUIT or the end of in.
// env is for qconf, which tells the complexes' own defaults.
func Serve(in, out *os.File, configuration *config.Watcher, env cell.Env) error {
	s := session{wire: newWire(in, out), judge: judge{configuration: configuration, defaults: policy.DefaultCache{Env: env}}}
	for {
		line, cut, err := s.line()
		if errors.Is(err, io.EOF) || err == nil && s.take(line, cut) {
			return s.writer.Flush()
		} else if err != nil {
			return err
		}
	}
}

// take acts on one line, and reports whether that ends the session.
func (s *session) take(line []byte, cut bool) (quit bool) {
	switch command := string(line[:min(len(line), 6)]); {
	case s.phase == receiving && command == "BEGIN":
		s.begin()
	case s.phase == discarding && command == "BEGIN" && s.submission.name != "":
		s.phase = idle
	case s.phase != idle:
		s.submission.add(line, cut)
	case command != "START" && command != "QUIT", s.forged():
	case command == "QUIT":
		return true
	default:
		if !s.started {
			s.started, s.lockstep = true, !s.moreInput()
		}
		s.submission.reset()
		s.phase = receiving
		s.say("STARTED")
	}
	return false
}

// forged reports whether a command between jobs is really the text of the last one. The
// order matters: once the result has been read, all of that job is here.
func (s *session) forged() bool { return s.lockstep && (s.unheard() || s.moreInput()) }

func (s *session) begin() {
	early := s.submission.name == ""
	followed := s.lockstep && s.moreInput()
	if early || followed {
		s.submission.noteConflict("a line of it reads BEGIN")
	}
	if followed {
		return // the true one is still to come
	}
	s.judge.answer(s.wire, &s.submission)
	if s.phase = idle; early && !s.lockstep {
		s.phase = discarding
	}
}
