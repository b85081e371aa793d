package launch

import (
	"cmp"
	"io"
	"sync"
)

// longestLine is where a rank's line is broken, so that output without any cannot fill the memory.
const longestLine = 1 << 20

// sharedOutput is one place to which several streams go.
type sharedOutput struct {
	sync.Mutex
	// wrote says that a stream has written since isQuiet last asked. err is the first failure.
	wrote bool
	err   error
}

// isQuiet reports whether nothing is being written, or has been since the last call.
func (o *sharedOutput) isQuiet() bool {
	if !o.TryLock() {
		return false
	}
	defer o.Unlock()
	wrote := o.wrote
	o.wrote = false
	return !wrote
}

// lines passes one stream on in whole lines, in turn with other streams. A carriage return ends a line too,
// or a progress bar would not show until it is full.
type lines struct {
	to      io.Writer
	shared  *sharedOutput
	label   string
	longest int

	// pending is the line that has not ended yet, without its label.
	pending []byte
	// afterReturn says that the last line has ended in a carriage return, to which a newline may belong.
	afterReturn bool
	whole       []byte
}

func (l *lines) Write(output []byte) (int, error) {
	for _, b := range output {
		isEnd := b == '\n' || b == '\r'
		switch {
		case !isEnd:
			if len(l.pending) == l.longest {
				l.endLine()
			}
			l.pending, l.afterReturn = append(l.pending, b), false
		case len(l.pending) > 0 || b == '\n' && !l.afterReturn:
			l.endLine()
			l.afterReturn = b == '\r'
		case b == '\n':
			l.afterReturn = false
		}
	}
	return len(output), l.write()
}

func (l *lines) endLine() {
	l.whole = append(append(append(l.whole, l.label...), l.pending...), '\n')
	l.pending = l.pending[:0]
}

func (l *lines) write() error {
	if len(l.whole) == 0 {
		return nil
	}
	l.shared.Lock()
	defer l.shared.Unlock()
	_, err := l.to.Write(l.whole)
	l.whole, l.shared.wrote, l.shared.err = l.whole[:0], true, cmp.Or(l.shared.err, err)
	return err
}

// flush ends the last line.
func (l *lines) flush() {
	if len(l.pending) > 0 {
		l.endLine()
	}
	_ = l.write()
}
