// Package hint attaches to an error a hint that says how to fix it.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a hint that Of finds through any wrapping.
func With(err error, hint string) error { return hinted{err, hint} }

// Errorf formats an error that carries hint.
func Errorf(hint, format string, args ...any) error {
	return With(fmt.Errorf(format, args...), hint)
}

// Of returns the outermost hint in err, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.hint
}

// Line returns err and its hint as one line, for a log.
func Line(err error) string {
	if hint := Of(err); hint != "" {
		return err.Error() + "; " + hint
	}
	return err.Error()
}
