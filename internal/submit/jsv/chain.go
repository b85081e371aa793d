package jsv

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"
)

// sitesJSV runs the site's own verifier as qmaster would: it is started again when its file changes, and
// its failure, or anything on its standard error, refuses the job. The time limit is left to qmaster.
type sitesJSV struct {
	path  string
	stamp file.Stamp
	// process is nil while none runs.
	process          *exec.Cmd
	in, out, stderr  *os.File
	to               *bufio.Writer
	from             *bufio.Reader
	wantsEnvironment bool
	// failure is what has gone wrong with the job at hand.
	failure error
}

func (j *sitesJSV) launch() error {
	j.stamp, j.process = file.StampOf(j.path), exec.Command("/bin/sh", "-c", `exec "$0"`, j.path)
	stdin, in, inError := os.Pipe()
	out, stdout, outError := os.Pipe()
	complaints, stderr, stderrError := os.Pipe()
	defer func() { _, _, _ = stdin.Close(), stdout.Close(), stderr.Close() }()
	j.in, j.out, j.stderr, j.to, j.from = in, out, complaints, bufio.NewWriter(in), bufio.NewReader(out)
	if err := errors.Join(inError, outError, stderrError); err != nil {
		return err
	}
	j.process.Stdin, j.process.Stdout, j.process.Stderr = stdin, stdout, stderr
	return j.process.Start()
}

// stop may be called on nil.
func (j *sitesJSV) stop() {
	if j == nil || j.process == nil {
		return
	}
	process := j.process
	_ = j.in.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = j.in.WriteString("QUIT\n")
	_ = j.in.Close()
	if !wait.Done(time.Second, func() { _ = process.Wait() }) {
		_ = process.Process.Kill()
	}
	_, _, j.process = j.out.Close(), j.stderr.Close(), nil
}

// start begins a job.
func (j *sitesJSV) start(peer *pipes) {
	if j.failure, j.wantsEnvironment = nil, false; file.StampOf(j.path) != j.stamp {
		j.stop()
	}
	if j.process == nil {
		j.failure = j.launch()
	}
	j.ask("START", "STARTED", func(line string) {
		j.wantsEnvironment = j.wantsEnvironment || strings.HasPrefix(line, "SEND ENV")
		peer.send(line)
	})
}

// pass hands on a line of the job, but not the rest of a value after a line break: the site's JSV would
// take that for a command.
func (j *sitesJSV) pass(line []byte) {
	isWanted := bytes.HasPrefix(line, []byte("PARAM ")) || j.wantsEnvironment && bytes.HasPrefix(line, []byte("ENV "))
	if isWanted && j.failure == nil {
		_, _ = j.to.Write(line) // Flush reports a failure
		_ = j.to.WriteByte('\n')
	}
}

// verify sends the site's corrections on, makes them in the submission too, and returns its RESULT.
func (j *sitesJSV) verify(peer *pipes, s *submission) (result string, accepted bool) {
	result = j.ask("BEGIN", "RESULT", func(line string) {
		if parameter, isParameter := strings.CutPrefix(line, "PARAM "); isParameter {
			name, value, _ := strings.Cut(parameter, " ")
			s.change(name, value)
		}
		peer.send(line)
	})
	if j.stderr != nil && hasBytes(j.stderr) {
		complaint := make([]byte, maxMessage)
		n, _ := j.stderr.Read(complaint)
		j.failure = errors.New(string(complaint[:n]))
	}
	if j.failure != nil {
		j.stop()
		return "RESULT STATE REJECT " + message(fmt.Sprintf("The JSV %s has failed: %v", j.path, j.failure)), false
	}
	return result, strings.HasPrefix(result, "RESULT STATE ACCEPT") || strings.HasPrefix(result, "RESULT STATE CORRECT")
}

// ask sends a command, and returns the line that begins with the word of its answer. It relays those before it.
func (j *sitesJSV) ask(command, answer string, relay func(line string)) string {
	if j.failure != nil {
		return ""
	}
	_, _ = j.to.WriteString(command + "\n")
	for j.failure = j.to.Flush(); j.failure == nil; {
		line, err := j.from.ReadString('\n')
		line = strings.TrimLeft(strings.TrimSuffix(line, "\n"), " \t")
		switch word, _, _ := strings.Cut(line, " "); {
		case word == answer:
			return line
		case err != nil:
			j.failure = errors.New("it has ended")
		case word == "PARAM", word == "ENV", word == "LOG", word == "SEND":
			relay(line)
		case word != "":
			j.failure = errors.New(line)
		}
	}
	return ""
}
