package usage

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const maxLine = 64 << 10

// ReadFile calls each for every record of a log, and damaged for every line that is not one.
// It stops at an error from each. A record's GPUs and figures are overwritten by the next, so
// each must copy what it keeps. "-" is standard input. A file whose name ends in .gz, .zst, .xz
// or .bz2 is decompressed.
func ReadFile(path string, each func(Record) error, damaged func(error)) error {
	return Scan{Each: each, Damaged: damaged}.File(path)
}

// Scan reads logs as ReadFile does.
type Scan struct {
	Each    func(Record) error
	Damaged func(error)
	// Job, unless 0, is the only job that Each is called for. Its records may be kept.
	Job int
}

// File reads one log.
func (s Scan) File(path string) error {
	if path == "-" {
		return s.read(os.Stdin, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	content, err := contentOf(file)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		s.Damaged(fmt.Errorf("%s: the file is cut short", path))
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return s.read(content, path)
}

// contentOf returns the file itself unless that is compressed. An empty file is an empty log, whatever its name.
func contentOf(file *os.File) (io.Reader, error) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return file, nil
	}
	switch filepath.Ext(file.Name()) {
	case ".gz":
		return gzip.NewReader(file)
	case ".zst":
		// At this concurrency it starts no goroutine, and so need not be closed.
		return zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	case ".xz":
		return xz.NewReader(bufio.NewReader(file))
	case ".bz2":
		return bzip2.NewReader(file), nil
	default:
		return file, nil
	}
}

func (s Scan) read(source io.Reader, name string) error {
	lines := bufio.NewReaderSize(source, maxLine)
	var record Record
	var json decoder
	for number := 1; ; number++ {
		line, tooLong, readError := nextLine(lines)
		if tooLong {
			s.Damaged(fmt.Errorf("%s:%d: longer than the limit of 64 KiB", name, number))
		} else if len(line) > 0 && (s.Job == 0 || !isOfAnotherJob(line, s.Job)) {
			if s.Job != 0 {
				record, json = Record{}, decoder{}
			}
			if err := json.parse(line, &record); err != nil {
				s.Damaged(fmt.Errorf("%s:%d: %w", name, number, err))
			} else if s.Job == 0 || record.Job == s.Job {
				if err := s.Each(record); err != nil {
					return err
				}
			}
		}
		switch {
		case errors.Is(readError, io.EOF):
			return nil
		case errors.Is(readError, io.ErrUnexpectedEOF):
			s.Damaged(fmt.Errorf("%s:%d: the file is cut short", name, number))
			return nil
		case readError != nil:
			return fmt.Errorf("%s: %w", name, readError)
		}
	}
}

// isOfAnotherJob tells without decoding the line. It is false where that is not plain to see.
func isOfAnotherJob(line []byte, job int) bool {
	_, rest, _ := bytes.Cut(line, []byte(`"job":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	number, err := strconv.Atoi(string(bytes.TrimSpace(digits)))
	return err == nil && number != job
}

// nextLine returns a line without the blanks around it and without a byte order mark, or skips
// one that is too long. An error comes with what was read before it: bufio's ReadLine would drop
// the error, and not every decompressor repeats it.
func nextLine(lines *bufio.Reader) (line []byte, tooLong bool, err error) {
	line, err = lines.ReadSlice('\n')
	for errors.Is(err, bufio.ErrBufferFull) {
		line, tooLong = nil, true
		_, err = lines.ReadSlice('\n')
	}
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), tooLong, err
}

// parse replaces the record with the line's, if that is sound.
func (d *decoder) parse(line []byte, r *Record) error {
	switch err := d.record(line, r); {
	case err == nil:
		return r.check()
	case d.badKey != nil:
		return fmt.Errorf("not a usage record: %.40q is cut short, or not written as gpusensor writes it", d.badKey)
	}
	return errors.New("not a usage record, which is one object of JSON on a line, in UTF-8")
}

// IsSound reports whether a log could have it.
func (r *Record) IsSound() bool { return r.check() == nil }

func (r *Record) check() error {
	switch {
	case r.Version < 1 || r.Version > formatVersion:
		return fmt.Errorf("format version %d, and this gpusensor reads versions 1 to %d", r.Version, formatVersion)
	case r.Job <= 0 || r.User == "" || len(r.GPUs) == 0:
		return errors.New("job, user or gpus is missing")
	case !r.inRange():
		return errors.New("a figure is out of range")
	}
	return nil
}

func (r *Record) inRange() bool {
	const maxSeconds, maxJob = 1e9, 1<<32 - 1
	within := func(figure *float64, limit float64) bool { return figure == nil || *figure >= 0 && *figure <= limit }
	sound := func(f *Figures) bool { return within(f.MeanUtilization, 100) && within(f.Energy, 1e18) }
	for i := range r.GPUs {
		g := &r.GPUs[i]
		if !sound(&g.Figures) || !within(&g.Fraction, 1) || g.BusySamples < 0 || g.BusySamples > g.Samples {
			return false
		}
	}
	const maxCards = 1024
	if slices.ContainsFunc(r.Elsewhere, func(b Booking) bool { return b.Cards < 1 || b.Cards > maxCards }) {
		return false
	}
	return r.Job <= maxJob && within(&r.Seconds, maxSeconds) && sound(&r.Figures)
}
