package usage

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const maxLine = 64 << 10

// ReadFile passes on each record of a log, and tells of each damaged line. "-" is standard
// input, and a name that ends in .gz is unpacked.
func ReadFile(path string, each func(Record) error, damaged func(error)) error {
	var source io.Reader = os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if source = file; strings.HasSuffix(path, ".gz") {
			if source, err = gzip.NewReader(file); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return read(source, path, each, damaged)
}

func read(source io.Reader, name string, each func(Record) error, damaged func(error)) error {
	lines := bufio.NewReaderSize(source, maxLine)
	for number := 1; ; number++ {
		line, tooLong, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			damaged(fmt.Errorf("%s:%d: the file is cut short", name, number))
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		record, err := parse(line)
		for more := tooLong; more; _, more, _ = lines.ReadLine() {
			err = errors.New("longer than the limit of 64 KiB")
		}
		if err != nil {
			damaged(fmt.Errorf("%s:%d: %w", name, number, err))
		} else if err := each(record); err != nil {
			return err
		}
	}
}

func parse(line []byte) (r Record, err error) {
	within := func(figure *float64, most float64) bool { return figure == nil || *figure >= 0 && *figure <= most }
	switch err := json.Unmarshal(line, &r); {
	case err != nil:
		return r, fmt.Errorf("not a usage record, which is a line of JSON in UTF-8: %w", err)
	case r.Version != formatVersion:
		return r, fmt.Errorf("format version %d, and this gpusensor reads version %d", r.Version, formatVersion)
	case r.Job <= 0 || r.User == "" || len(r.GPUs) == 0:
		return r, errors.New("job, user or gpus is missing")
	case !within(&r.Seconds, 1e10) || !within(r.MeanUtilization, 100) || !within(r.Energy, 1e18):
		return r, errors.New("a figure is out of range")
	}
	return r, nil
}
