// Package file stores the program's state as versioned JSON files, and tells when a file changes.
package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"gpusensor/internal/hint"
)

const version = 1

type envelope[State any] struct {
	Version int   `json:"version"`
	State   State `json:"state"`
}

// ReadState returns the state in the file, and whether there is one.
func ReadState[State any](path string) (state State, found bool, err error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state, false, nil
	} else if err != nil {
		return state, false, err
	}
	var file envelope[State]
	err = json.Unmarshal(content, &file)
	if err == nil && file.Version != version {
		err = fmt.Errorf("its format version is %d, not %d", file.Version, version)
	}
	if err != nil {
		return state, false, hint.Errorf("upgrade gpusensor if a newer one wrote it; else repair or remove the file",
			"cannot read %s: %w", path, err)
	}
	return file.State, true, nil
}

// WriteState replaces the file atomically, with one that everybody may read. On a full file
// system it overwrites the file in place, if the blocks that it already has are enough.
func WriteState[State any](path string, state State) error {
	content, err := json.Marshal(envelope[State]{version, state})
	if err != nil {
		return err
	}
	content = append(content, '\n')
	err = renameio.WriteFile(path, content, 0o644, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask())
	if errors.Is(err, syscall.ENOSPC) && overwrite(path, content) {
		return nil
	}
	return err
}

// overwrite pads the content with blanks, so that one write replaces all of the old content.
func overwrite(path string, content []byte) bool {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	var info syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &info) != nil || int64(len(content)) > info.Blocks*512 {
		return false
	}
	padding := bytes.Repeat([]byte{' '}, max(int(info.Size)-len(content), 0))
	_, err = file.Write(append(content, padding...))
	return err == nil
}

// Remove removes the file if there is one.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Exists reports whether a file can be seen at the path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
