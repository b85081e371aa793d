package rank

import (
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/sys/proc"
)

// Unmasked returns the true rank of a worker of torchrun --virtual-local-rank, and the list
// that torchrun dealt the workers' cards from. For any other rank it returns r and its own list.
func (r Rank) Unmasked(env cell.Env, own List) (Rank, List) {
	if !r.Torchrun {
		return r, own
	}
	ofLauncher := own
	if launcher, alive := proc.Read(r.Launcher()); alive {
		ofLauncher = ListOf(launcher.LookupVariable(visibleVariable))
	}
	return r.unmasked(env, own, ofLauncher)
}

// unmasked relies on this: every such worker has LOCAL_RANK=0, and worker N has entry N of
// the launcher's list or, without one, card N. RANK alone does not give N, since hosts may have
// different numbers of workers.
func (r Rank) unmasked(env cell.Env, own, ofLauncher List) (Rank, List) {
	global, err := strconv.Atoi(env.Get("RANK"))
	if err != nil || global < 0 || r.Index != 0 || r.Count == 1 || len(own.entries()) != 1 {
		return r, own
	}
	place := slices.Index(ofLauncher.entries(), own.entries()[0])
	if number, err := strconv.Atoi(own.entries()[0]); err == nil && !ofLauncher.Set {
		place = number
	}
	if own != ofLauncher && place >= 0 && place < r.Count && place <= global {
		r.Index, r.Dealt = place, true
		return r, ofLauncher
	}
	if global < r.Count { // on the first host, where the two numbers are the same
		r.Index = global
	}
	return r, own
}
