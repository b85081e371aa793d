package loadsensor

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/host/state"
)

// idleWatch remembers since when each holder has been idle.
type idleWatch struct {
	idlers state.Idlers
	// loaded says that those of an earlier sensor have been read, and unsaved that the file lags.
	loaded, unsaved bool
	noted           time.Time
}

// noteInterval is how exactly the time of the last report is kept.
const noteInterval = 10 * time.Second

// uses returns who holds each card, and why any is out of service. If the cards or, as
// grantsKnown says, the grants could not be read, the idle times go on from the report before.
func (k *keeper) uses(cards []state.Card, grantsKnown bool) (uses []attribute.Use) {
	if !k.idle.loaded {
		k.idle.idlers, k.idle.loaded = k.host.Idlers(), true
	}
	now := time.Now()
	var idlers state.Idlers
	for i := range cards {
		card := &cards[i]
		use := attribute.Use{Reason: card.OutOfService(), Instances: instancesOf(card)}
		for _, held := range k.host.Holdings(card) {
			since := k.idle.idlers.Since(held, now)
			if held.Idle {
				idlers = append(idlers, state.Idler{JobID: held.Job, Unit: held.Unit.ID, Since: since})
			}
			use.Holders = append(use.Holders, held.Holder(since, now))
		}
		if use.Holders == nil && use.Instances == nil && use.Reason == "" {
			continue
		}
		// Where a value has no room for all of them, the idlest are worth most.
		slices.SortStableFunc(use.Holders, func(a, b attribute.Holder) int { return cmp.Compare(b.Idle.Value, a.Idle.Value) })
		if uses == nil {
			uses = make([]attribute.Use, len(cards))
		}
		uses[i] = use
	}
	if !grantsKnown || len(cards) == 0 {
		idlers = k.idle.idlers
	}
	k.keepIdlers(idlers, now)
	return uses
}

func instancesOf(card *state.Card) (instances []attribute.Instance) {
	for _, i := range card.Instances {
		instances = append(instances, attribute.Instance{Profile: i.Profile, GPUInstance: gpu.Known(uint64(i.GPUInstance)), TotalBytes: i.TotalBytes, UsedBytes: i.UsedBytes})
	}
	return instances
}

// keepIdlers writes the file only when it would change or is gone.
func (k *keeper) keepIdlers(idlers state.Idlers, now time.Time) {
	current := !k.idle.unsaved && slices.Equal(idlers, k.idle.idlers)
	k.idle.idlers = idlers
	if !k.underExecd || current && now.Sub(k.idle.noted) < noteInterval {
		return
	}
	if k.idle.noted = now; current && k.host.NoteReport(now) == nil {
		return
	}
	err := k.host.SaveIdlers(idlers)
	if err != nil && !k.idle.unsaved && idlers != nil {
		k.host.Logf("idle times will not survive a restart of the sensor: %v", err)
	}
	k.idle.unsaved = err != nil
}
