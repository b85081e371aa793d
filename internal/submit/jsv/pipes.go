package jsv

import (
	"bufio"
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// maxLine is the longest line that is kept whole.
const maxLine = 64 << 10

// pipes connect the verifier to qsub or qmaster.
type pipes struct {
	in, out *os.File
	reader  *bufio.Reader
	writer  *bufio.Writer
	// lineStart holds the start of a line that was too long, or all of it with keepsLongLines.
	lineStart      []byte
	keepsLongLines bool
	// reads counts the times that more input was fetched.
	reads int
}

func newPipes(in, out *os.File) *pipes {
	p := &pipes{in: in, out: out, writer: bufio.NewWriterSize(out, maxLine)}
	p.reader = bufio.NewReaderSize(p, maxLine)
	return p
}

// Read flushes the output before it waits for more input.
func (p *pipes) Read(buffer []byte) (int, error) {
	if err := p.writer.Flush(); err != nil {
		return 0, err
	}
	p.reads++
	return p.in.Read(buffer)
}

// readLine returns the next line without its newline, or only the start of one that is too
// long. The line is valid until the next call.
func (p *pipes) readLine() (line []byte, truncated bool, err error) {
	line, err = p.reader.ReadSlice('\n')
	switch {
	case err == nil:
		return line[:len(line)-1], false, nil
	case errors.Is(err, bufio.ErrBufferFull):
		p.lineStart = append(p.lineStart[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) {
			if line, err = p.reader.ReadSlice('\n'); p.keepsLongLines {
				p.lineStart = append(p.lineStart, bytes.TrimSuffix(line, []byte("\n"))...)
			}
		}
		return p.lineStart, true, err
	case len(line) > 0: // the last line has no newline
		return line, false, nil
	}
	return nil, false, err
}

func (p *pipes) send(parts ...string) {
	for _, part := range parts {
		_, _ = p.writer.WriteString(part) // Flush reports a failure
	}
	_ = p.writer.WriteByte('\n')
}

// moreInput reports whether the peer has sent anything after the last line.
func (p *pipes) moreInput() bool { return p.reader.Buffered() > 0 || hasBytes(p.in) }

// unreadOutput reports whether the peer has yet to read something that was sent.
func (p *pipes) unreadOutput() bool { return p.writer.Buffered() > 0 || hasBytes(p.out) }

// hasBytes reports whether there are bytes in the pipe, of which file may be either end.
func hasBytes(file *os.File) bool {
	count, err := unix.IoctlGetUint32(int(file.Fd()), unix.TIOCINQ)
	return err == nil && int32(count) > 0
}
