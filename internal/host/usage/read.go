package usage

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const maxLine = 64 << 10

// ReadFile calls each for every record of a log, and damaged for every line that is not one.
// It stops at an error from each. "-" is standard input. A file whose name ends in .gz, .zst,
// .xz or .bz2 is decompressed.
func ReadFile(path string, each func(Record) error, damaged func(error)) error {
	if path == "-" {
		return read(os.Stdin, path, each, damaged)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	content, err := decompress(bufio.NewReader(file), filepath.Ext(path))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return read(content, path, each, damaged)
}

func decompress(file io.Reader, suffix string) (io.Reader, error) {
	switch suffix {
	case ".gz":
		return gzip.NewReader(file)
	case ".zst":
		// At this concurrency it starts no goroutine, and so need not be closed.
		return zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	case ".xz":
		return xz.NewReader(file)
	case ".bz2":
		return bzip2.NewReader(file), nil
	default:
		return file, nil
	}
}

func read(source io.Reader, name string, each func(Record) error, damaged func(error)) error {
	lines := bufio.NewReaderSize(source, maxLine)
	for number := 1; ; number++ {
		line, tooLong, readError := nextLine(lines)
		if tooLong {
			damaged(fmt.Errorf("%s:%d: longer than the limit of 64 KiB", name, number))
		} else if len(line) > 0 {
			if record, err := parse(line); err != nil {
				damaged(fmt.Errorf("%s:%d: %w", name, number, err))
			} else if err := each(record); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(readError, io.EOF):
			return nil
		case errors.Is(readError, io.ErrUnexpectedEOF):
			damaged(fmt.Errorf("%s:%d: the file is cut short", name, number))
			return nil
		case readError != nil:
			return fmt.Errorf("%s: %w", name, readError)
		}
	}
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

func parse(line []byte) (r Record, err error) {
	inRange := func(figure *float64, limit float64) bool { return figure == nil || *figure >= 0 && *figure <= limit }
	switch err := json.Unmarshal(line, &r); {
	case err != nil:
		return r, fmt.Errorf("not a usage record, which is a line of JSON in UTF-8: %w", err)
	case r.Version != formatVersion:
		return r, fmt.Errorf("format version %d, and this gpusensor reads version %d", r.Version, formatVersion)
	case r.Job <= 0 || r.User == "" || len(r.GPUs) == 0:
		return r, errors.New("job, user or gpus is missing")
	case !inRange(&r.Seconds, 1e10) || !inRange(r.MeanUtilization, 100) || !inRange(r.Energy, 1e18):
		return r, errors.New("a figure is out of range")
	}
	return r, nil
}
