package config

import (
	"slices"

	"gpusensor/internal/sys/file"
)

// Watcher follows the configuration for a process that outlives edits to it.
type Watcher struct {
	explicit   string
	commonDir  string
	candidates []string
	stamps     []file.Stamp
}

// Watch takes the arguments of Load.
func Watch(explicit string, commonDir string) *Watcher {
	return &Watcher{explicit: explicit, commonDir: commonDir, candidates: Candidates(explicit, commonDir)}
}

// Changed reports whether Load may give something else than when Changed was last called.
func (w *Watcher) Changed() bool {
	var stamps []file.Stamp
	for _, path := range w.candidates {
		// The cell's file may be on a file server, and is not touched while the host has its own.
		if stamps = append(stamps, file.StampOf(path)); stamps[len(stamps)-1] != (file.Stamp{}) {
			break
		}
	}
	changed := !slices.Equal(stamps, w.stamps)
	w.stamps = stamps
	return changed
}

// Load is the function Load.
func (w *Watcher) Load() (Config, error) { return Load(w.explicit, w.commonDir) }
