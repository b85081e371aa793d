// Package tended has the files in which tend tells the other commands, the JSV and the sensors what it has decided.
package tended

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"gpusensor/internal/sys/file"
)

// Dir has the files. They are not in the common directory itself,
// at each change of which the JSV reads the cluster again.
type Dir string

// In returns that of a cell.
func In(commonDir string) Dir { return Dir(filepath.Join(commonDir, "gpusensor.tended")) }

// File is one of them.
type File[State any] struct {
	Dir  Dir
	Name string
}

// Path returns where it is.
func (f File[State]) Path() string { return filepath.Join(string(f.Dir), f.Name) }

// Load returns the zero State where there is no file.
func (f File[State]) Load() (State, error) {
	state, _, err := file.ReadState[State](f.Path())
	return state, err
}

// Exists reports whether there is one.
func (f File[State]) Exists() bool { return file.StampOf(f.Path()) != file.Stamp{} }

// Save replaces the file with one that everybody may read.
func (f File[State]) Save(state State) error {
	return file.AsOwnerOf(filepath.Dir(string(f.Dir)), func() error {
		err := os.Mkdir(string(f.Dir), 0o755)
		if err == nil {
			err = os.Chmod(string(f.Dir), 0o755)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return file.WriteState(f.Path(), state)
	})
}

// Remove removes the file if there is one.
func (f File[State]) Remove() error {
	if !f.Exists() {
		return nil
	}
	return file.AsOwnerOf(string(f.Dir), func() error { return file.Remove(f.Path()) })
}
