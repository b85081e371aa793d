package usage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Append adds the record to the log in one write. The log is opened anew each time, so it
// can be rotated by renaming it.
func (r Record) Append(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	log, _, err := openForLines(path)
	if err != nil {
		return err
	}
	_, err = log.Write(r.line())
	return errors.Join(err, log.Close())
}

// openForLines opens a log for appending, and returns the size that it had. A full disk may have
// cut its last line short, which must not spoil the next.
func openForLines(path string) (log *os.File, size int64, err error) {
	if log, err = os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o644); err != nil {
		return nil, 0, err
	}
	info, err := log.Stat()
	if err == nil && info.Size() > 0 {
		last := []byte{0}
		if _, err = log.ReadAt(last, info.Size()-1); err == nil && last[0] != '\n' {
			_, err = log.WriteString("\n")
		}
	}
	if err != nil {
		return nil, 0, errors.Join(err, log.Close())
	}
	return log, info.Size(), nil
}

// Logs returns those that exist of a log's rotations and the log itself, which comes last.
func Logs(log string) (paths []string, err error) {
	if log == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(filepath.Dir(log))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		suffix, related := strings.CutPrefix(entry.Name(), filepath.Base(log))
		rotated := len(suffix) > 1 && strings.ContainsAny(suffix[:1], ".-") &&
			strings.ContainsAny(suffix[1:2], "0123456789")
		if related && (suffix == "" || rotated || slices.Contains([]string{".gz", ".zst", ".xz", ".bz2"}, suffix)) {
			paths = append(paths, filepath.Join(filepath.Dir(log), entry.Name()))
		}
	}
	slices.Reverse(paths)
	return paths, err
}
