// Package statefile stores the program's state as JSON files with a format version.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"gpusensor/internal/hint"
)

const version = 1

type envelope[State any] struct {
	Version int   `json:"version"`
	State   State `json:"state"`
}

// Read returns the state in the file, and whether there is one.
func Read[State any](path string) (state State, found bool, err error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state, false, nil
	} else if err != nil {
		return state, false, err
	}
	var file envelope[State]
	if err = json.Unmarshal(content, &file); err == nil && file.Version != version {
		err = fmt.Errorf("its format version is %d, not %d", file.Version, version)
	}
	if err != nil {
		return state, false, hint.Errorf("upgrade gpusensor if a newer one wrote it; else repair or remove the file", "cannot read %s: %w", path, err)
	}
	return file.State, true, nil
}

// Write replaces the file at once, with one that everybody may read.
func Write[State any](path string, state State) error {
	content, err := json.Marshal(envelope[State]{version, state})
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(content, '\n'), 0o644, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask())
}

// Remove removes the file if there is one.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
