package jsv

import (
	"errors"
	"fmt"
	"time"
)

// patience is how long a job waits where there is no policy. qmaster itself waits 10 s.
var patience = 6 * time.Second

// judgeGuarded is judge, except that neither a hang nor a panic costs the job.
// It takes a copy, since a check that hangs outlasts its job.
func (v *verifier) judgeGuarded(s submission, reads int) ([]byte, error) {
	if v.judging.Running() {
		return nil, errors.New("the check of an earlier job hangs")
	}
	var reply []byte
	var err error
	v.judging.Start(patience, func() {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		v.reloadAt(reads)
		reply = v.judge(&s)
	})
	if v.judging.Running() {
		return nil, errors.New("its check hangs")
	}
	return reply, err
}
