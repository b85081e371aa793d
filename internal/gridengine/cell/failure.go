package cell

import (
	"errors"
	"fmt"
	"strings"

	"gpusensor/internal/hint"
)

// The failures that callers tell apart, with errors.Is.
var (
	ErrNotFound    = errors.New("cannot find")
	ErrTimeout     = errors.New("gave no answer")
	ErrUnreachable = errors.New("qmaster cannot be reached")
	ErrDenied      = errors.New("this host may not ask qmaster that")
	ErrNotManager  = errors.New("this user is not a manager")
)

// Failure is a program's own report of why it failed.
type Failure struct {
	Command, Message string
	kind             error
}

func (f *Failure) Error() string { return f.Command + ": " + f.Message }

// Unwrap returns ErrUnreachable, ErrDenied, ErrNotManager or nil.
func (f *Failure) Unwrap() error { return f.kind }

const qmasterRemedy = "check that sge_qmaster is running and that SGE_ROOT, SGE_CELL and SGE_QMASTER_PORT are right"

// NewFailure returns a *Failure, with a hint if its message is a known one.
func NewFailure(command, message string) error {
	oneLine := strings.ReplaceAll(strings.TrimSpace(message), "\n", "; ")
	f := &Failure{Command: command, Message: fmt.Sprintf("%.1000s", oneLine)}
	says := func(words string) bool { return strings.Contains(f.Message, words) }
	var remedy string
	switch {
	case says("neither submit nor admin host"):
		f.kind, remedy = ErrDenied, "add this host with qconf -as (to read jobs) or qconf -ah (to configure), on an admin host"
	case says("admin host"):
		f.kind, remedy = ErrDenied, "run this on an admin host, or add this one there with qconf -ah"
	case says("must be manager"):
		f.kind, remedy = ErrNotManager, "run as a manager (qconf -sm lists them), or preview with --dry-run"
	case says("commlib"), says("qmaster"), says("SGE_ROOT"), says("cell directory"):
		f.kind, remedy = ErrUnreachable, qmasterRemedy
	default:
		return f
	}
	return hint.With(f, remedy)
}
