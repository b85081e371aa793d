package hooks

import (
	"errors"
	"io"
	"os"
	"time"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/syslog"
)

// The exit statuses that affect only the job. Any other failure of a hook puts the queue
// instance in error.
const (
	StatusRequeue  = 99
	StatusJobError = 100
)

// Prolog gives the job its GPUs. It returns the exit status, and why that is not 0.
func Prolog(options Options, warnings io.Writer) (status int, err error) {
	h, err := findHook(options)
	if errors.Is(err, ErrNotInAJob) {
		return 1, err
	}
	if err != nil {
		syslog.Printf("a job goes into error: %s", hint.Line(err))
		return StatusJobError, err
	}
	h.countFrom(startOfScript())
	if h.Client() == spool.NoClient && statusReachesShepherd() { // a site's script may send ours to a log of its own
		h.stderr = jobsStderr()
	}
	return h.prolog(warnings)
}

func (h *hook) prolog(warnings io.Writer) (status int, err error) {
	if err := h.acquire(); err != nil {
		_ = h.release() // the epilog tries again
		return h.refuse(err)
	}
	h.host.ForgetRefusals(h.Job)
	took := time.Since(h.started)
	if took > qrshTimeout-time.Second/2 && h.clientWillNotWait() {
		h.host.Logf("the prolog of job %s took %.1f s, so its qrsh may have given up without a word; qrsh -now n waits",
			h.Job, took.Seconds())
	}
	printLines(warnings, h.warnings)
	return 0, nil
}

// jobsStderr is for a prolog or an epilog, whose guard has the one that the shepherd has opened.
func jobsStderr() file.Output { return file.StderrOf(os.Getppid()) }
