package state

import (
	"os"
	"slices"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/proc"
)

// View is the host's cards as a command sees them.
type View struct {
	Bookings
	// Cards have the host's numbers, and what the sensor knows better than one reading does.
	Cards []Card
	// Activity is empty unless it is current. LastReport is the time of the sensor's last all the same.
	Activity   Activity
	LastReport time.Time
	// InsideJob is the job whose cgroup hides some of the cards, and HasNone says that it hides all.
	InsideJob *spool.JobID
	HasNone   bool
	// InsideLogin says the same of a confined login.
	InsideLogin bool
	// Missing counts the cards that the host has had, and that the driver no longer lists.
	Missing int
}

// View joins a snapshot with the host's state. The zero Host has none. A recorded host's cards
// need not be this one's.
func (h Host) View(snapshot gpu.Snapshot, recorded bool) (View, error) {
	bookings, err := h.BookingsFor(snapshot)
	v := View{Bookings: bookings, Activity: h.Activity()}
	if v.LastReport = v.Activity.At; !v.Activity.IsCurrent() {
		v.Activity = Activity{}
	}
	var inventory Inventory
	if h.Spool != "" {
		inventory = h.Inventory()
	}
	// visible are the UUIDs of the cards that the driver should list here.
	visible := inventory.UUIDs
	if !recorded && len(snapshot.Devices) < inventory.Most {
		mounts := confine.ReadMounts()
		if user, inLogin := h.LoginOf(os.Getpid(), mounts); inLogin {
			visible = cardsOf(LoginGrant(user, bookings.Grants))
			v.InsideLogin, v.HasNone = true, len(visible)+len(snapshot.Devices) == 0
		} else if job, inJob := h.JobOfProcess(proc.Self(), bookings.Grants, mounts); inJob {
			g, _, _ := grant.Of(h.Spool, job)
			visible = cardsOf(g)
			v.InsideJob, v.HasNone = &job, len(visible)+len(snapshot.Devices) == 0
		} else if snapshot.Fault.Code == 0 {
			v.Missing = inventory.Most - len(snapshot.Devices)
		}
	}
	devices := slices.Clone(v.Activity.WithMeans(snapshot).Devices)
	for i := range devices {
		card := &devices[i]
		if card.UUID == "" && len(visible) == len(devices) { // it is lost
			card.UUID = visible[i]
		}
		if at := slices.Index(inventory.UUIDs, card.UUID); card.Name == "" && at >= 0 && at < len(inventory.Models) {
			card.Name = inventory.Models[at]
		}
		if !recorded && !v.Activity.At.IsZero() {
			card.Slow = v.Activity.Slow[card.UUID]
		}
	}
	v.Cards = bookings.Cards(devices)
	for i := range v.Cards { // in a job's cgroup the driver numbers the job's cards from 0
		at := slices.Index(inventory.UUIDs, v.Cards[i].UUID)
		if (v.InsideJob != nil || v.InsideLogin) && v.Cards[i].UUID != "" && at >= 0 {
			v.Cards[i].Index = at
		}
	}
	return v, err
}

// cardsOf returns the UUIDs of the cards that the grant has any of, in the host's order.
func cardsOf(g grant.Grant) (uuids []string) {
	for _, unit := range g.Units {
		uuids = append(uuids, unit.CardID())
	}
	return slices.Compact(uuids)
}

// Inside names what hides some of the cards, as "job 7.1"; "" if nothing does.
func (v View) Inside() string {
	switch {
	case v.InsideLogin:
		return "this login"
	case v.InsideJob != nil:
		return "job " + v.InsideJob.String()
	}
	return ""
}
