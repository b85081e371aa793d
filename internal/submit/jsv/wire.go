package jsv

import (
	"bufio"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// maxLine is the longest line that is kept whole.
const maxLine = 64 << 10

// wire is the two pipes to qsub or qmaster.
type wire struct {
	in, out *os.File
	reader  *bufio.Reader
	writer  *bufio.Writer
	cutLine []byte
	// reads counts the times that more input was fetched.
	reads int
}

func newWire(in, out *os.File) *wire {
	w := &wire{in: in, out: out, writer: bufio.NewWriterSize(out, maxLine)}
	w.reader = bufio.NewReaderSize(w, maxLine)
	return w
}

// Read sends what has been said before it waits for more.
func (w *wire) Read(buffer []byte) (int, error) {
	if err := w.writer.Flush(); err != nil {
		return 0, err
	}
	w.reads++
	return w.in.Read(buffer)
}

// line returns the next line without its end, or the start of one that is too long. It is
// valid until the next call.
func (w *wire) line() (line []byte, cut bool, err error) {
	line, err = w.reader.ReadSlice('\n')
	if cut = errors.Is(err, bufio.ErrBufferFull); cut {
		w.cutLine = append(w.cutLine[:0], line[:200]...)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = w.reader.ReadSlice('\n')
		}
		return w.cutLine, true, err
	} else if err != nil && len(line) > 0 {
		return line, false, nil
	} else if err != nil {
		return nil, false, err
	}
	return line[:len(line)-1], false, nil
}

func (w *wire) say(parts ...string) {
	for _, part := range parts {
		_, _ = w.writer.WriteString(part) // Flush reports a failure
	}
	_ = w.writer.WriteByte('\n')
}

// moreInput reports whether the peer has sent anything after the last line.
func (w *wire) moreInput() bool { return w.reader.Buffered() > 0 || waiting(w.in) }

// unheard reports whether the peer has yet to read something that was said.
func (w *wire) unheard() bool { return w.writer.Buffered() > 0 || waiting(w.out) }

// waiting reports whether there are bytes in the pipe, of which file may be either end.
func waiting(file *os.File) bool {
	count, err := unix.IoctlGetUint32(int(file.Fd()), unix.TIOCINQ)
	return err == nil && int32(count) > 0
}
