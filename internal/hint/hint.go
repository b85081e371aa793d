// Package hint attaches a remedy to an error.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	remedy string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a remedy that Of finds through any wrapping.
func With(err error, remedy string) error { return hinted{err, remedy} }

// Errorf formats an error that carries remedy.
func Errorf(remedy, format string, args ...any) error {
	return With(fmt.Errorf(format, args...), remedy)
}

// Of returns the outermost remedy in err, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.remedy
}

// Line returns err and its remedy as one line, for a log.
func Line(err error) string {
	if remedy := Of(err); remedy != "" {
		return err.Error() + "; " + remedy
	}
	return err.Error()
}
