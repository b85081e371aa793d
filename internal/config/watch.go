package config

import (
	"slices"

	"gpusensor/internal/cell"
	"gpusensor/internal/stamp"
)

// Watcher follows the configuration for a process that outlives edits to it.
type Watcher struct {
	explicit   string
	env        cell.Env
	candidates []string
	stamps     []stamp.Stamp
}

// Watch takes the arguments of Load.
func Watch(explicit string, env cell.Env) *Watcher {
	return &Watcher{explicit: explicit, env: env, candidates: Candidates(explicit, env)}
}

// Changed reports whether Load may give something else than when Changed was last called.
func (w *Watcher) Changed() bool {
	var stamps []stamp.Stamp
	for _, path := range w.candidates {
		// The cell's file may be on a file server, and is not touched while the host has its own.
		if stamps = append(stamps, stamp.Of(path)); stamps[len(stamps)-1] != (stamp.Stamp{}) {
			break
		}
	}
	changed := !slices.Equal(stamps, w.stamps)
	w.stamps = stamps
	return changed
}

// Load is the function Load.
func (w *Watcher) Load() (Config, error) { return Load(w.explicit, w.env) }

// Env returns the environment in which the cell is found.
func (w *Watcher) Env() cell.Env { return w.env }
