// Package jsv speaks Grid Engine's job submission verifier protocol.
//
// Grid Engine does not escape a job's text, so an argument with newlines can imitate any
// command. If one job got two results, qmaster would apply the second to the next job. Three
// facts prevent that: each START gets one result; after a real command Grid Engine sends
// nothing until it is answered; and it sends no real START before it has read the last result.
package jsv

import (
	"bytes"
	"errors"
	"io"
	"os"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/placement"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/syslog"
	"gpusensor/qconf"
)

type phase int

const (
	idle phase = iota
	receiving
	// discarding skips the rest of a job that already has its result.
	discarding
)

type session struct {
	*pipes
	verifier   *verifier
	submission submission
	phase      phase
	started    bool
	// peerWaits says that the peer waits for answers, as Grid Engine does and a transcript does not.
	peerWaits bool
	// program is nil where the verifier is not to follow an upgrade.
	program *program
	// first is nil unless the site has a JSV of its own.
	first *sitesJSV
}

// Options say how jobs are verified.
type Options struct {
	// WithoutPolicy refuses only mistakes, and accepts a job whenever that fails.
	WithoutPolicy bool
	// With, unless empty, is the path of the site's own JSV, which sees each job first.
	With string
}

// Serve verifies jobs by the policy in the watched configuration, until QUIT or the end of in.
// env is the environment for qconf, which is asked for the cluster's configuration.
// After an upgrade it hands the session to the new program.
func Serve(in, out *os.File, configuration *config.Watcher, env cell.Env, options Options) error {
	cache := &known.Cache{
		Source:   known.Qconf{Client: cluster.Client{Client: qconf.Client{Env: env}}},
		TakeTurn: known.TurnIn(env.CommonDir()), Log: syslog.Print,
	}
	return serveAs(thisProgram(), in, out, options.With, &verifier{
		withoutPolicy: options.WithoutPolicy,
		configuration: configuration, commonDir: env.CommonDir(),
		cluster: cache, lookups: lookupsIn(cache, new(policy.GroupCache).Of), log: syslog.Print,
		place: (&placement.Placer{Current: cache.Current}).Place,
	})
}

func serveAs(p *program, in, out *os.File, with string, v *verifier) error {
	s := session{pipes: newPipes(in, out), verifier: v, program: p}
	if with != "" {
		s.first, s.keepsLongLines = &sitesJSV{path: with}, true
		defer s.first.stop()
	}
	if p != nil && p.tookOver {
		s.start()
	}
	for {
		line, truncated, err := s.readLine()
		if errors.Is(err, io.EOF) {
			return s.writer.Flush()
		}
		if err != nil {
			return err
		}
		if quit := s.handle(line, truncated); quit {
			return s.writer.Flush()
		}
	}
}

// handle acts on one line, and reports whether that ends the session.
func (s *session) handle(line []byte, truncated bool) (quit bool) {
	// One byte more than the longest command is enough to tell any other line from one.
	switch command := string(line[:min(len(line), len("START")+1)]); {
	case s.phase == receiving && command == "BEGIN":
		s.begin()
	case s.phase == discarding && command == "BEGIN" && s.submission.sawName():
		s.phase = idle
	case s.phase != idle:
		s.submission.add(line, truncated)
		if s.first != nil && s.phase == receiving {
			s.first.pass(line)
		}
	case command == "START" && !s.forged():
		s.start()
	case command == "QUIT" && !s.forged():
		return true
	}
	return false
}

// forged reports whether a command between jobs is really text of the last job. The order of
// the two checks matters: once the peer has read the result, all of that job has arrived.
func (s *session) forged() bool { return s.peerWaits && (s.unreadOutput() || s.moreInput()) }

func (s *session) start() {
	if !s.started {
		s.started = true
		s.peerWaits = !s.moreInput()
	}
	// Nothing is under way after a real START, which the new program answers.
	if s.peerWaits && s.program != nil {
		if err := s.program.handOverIfUpgraded(s.first.stop); err != nil {
			s.verifier.log("the JSV stays the old program: " + err.Error())
		}
	}
	s.submission.reset()
	s.phase = receiving
	s.verifier.prepare(s.pipes)
	if s.first != nil {
		s.first.start(s.pipes)
	}
	s.send("STARTED")
}

// begin answers a job. A BEGIN is the job's own text if it comes before the job's name, which
// Grid Engine sends after the arguments, or if a peer that waits has sent more after it.
func (s *session) begin() {
	beforeName := s.submission.name == ""
	moreFollows := s.peerWaits && s.moreInput()
	if beforeName || moreFollows {
		s.submission.markUncheckable("a line of it reads BEGIN")
	}
	if moreFollows {
		return // the real BEGIN is still to come
	}
	_, _ = s.writer.Write(s.answer()) // Flush reports a failure
	s.phase = idle
	if !s.submission.sawName() && !s.peerWaits {
		s.phase = discarding
	}
}

// answer lets the site's JSV have the first word, and gives its RESULT unless there is more to say.
func (s *session) answer() []byte {
	if s.first == nil {
		return s.verifier.answer(&s.submission, s.reads)
	}
	result, accepted := s.first.verify(s.pipes, &s.submission)
	if !accepted {
		return []byte(result + "\n")
	}
	reply := s.verifier.answer(&s.submission, s.reads)
	if rest, isUnchanged := bytes.CutSuffix(reply, []byte(accept)); isUnchanged {
		return append(rest, result+"\n"...)
	}
	return reply
}
