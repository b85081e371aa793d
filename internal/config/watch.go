package config

import (
	"slices"

	"gpusensor/internal/sys/file"
)

// Watcher lets a long-running process notice edits to the configuration.
type Watcher struct {
	explicit   string
	commonDir  string
	candidates []string
	stamps     []file.Stamp
}

// Watch returns a Watcher of the files that Load would try with the same arguments.
func Watch(explicit string, commonDir string) *Watcher {
	return &Watcher{explicit: explicit, commonDir: commonDir, candidates: Candidates(explicit, commonDir)}
}

// Changed reports whether a file was edited, created or removed since the last call.
func (w *Watcher) Changed() bool {
	var stamps []file.Stamp
	for _, path := range w.candidates {
		stamps = append(stamps, file.StampOf(path))
	}
	changed := !slices.Equal(stamps, w.stamps)
	w.stamps = stamps
	return changed
}

// Load reads the configuration as it is now.
func (w *Watcher) Load() (Config, error) { return Load(w.explicit, w.commonDir) }
