package state

import (
	"strings"
	"testing"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
)

func orderFor(verb attribute.Verb, index int, uuid string, since time.Time) attribute.Order {
	drain := attribute.Drain{By: "carol", Since: since.UTC().Truncate(time.Millisecond), Reason: "fan"}
	return attribute.Order{Drain: drain, Verb: verb, Index: index, UUID: uuid}
}

func obey(t *testing.T, h Host, uuids string, orders ...attribute.Order) {
	t.Helper()
	check(t, h.Obey(orders, strings.Fields(uuids), time.Second))
}

func TestOrderIsCarriedOutOnce(t *testing.T) {
	h, drain := announcedHost(t), orderFor(attribute.ToDrain, 1, "b", time.Now())
	obey(t, h, "", drain)
	if wantDrains(t, h, "[]"); h.Ordered() != 0 {
		t.Error("a host that knows no card has taken the order")
	}
	obey(t, h, "b a", drain)
	if wantDrains(t, h, "[0:0]"); h.Ordered() != uint64(drain.Since.UnixMilli()) {
		t.Errorf("got %d", h.Ordered())
	}
	_, err := h.Resume([]string{"b", "a"}, 0)
	check(t, err)
	obey(t, h, "b a", drain, orderFor(attribute.ToDrain, 1, "a", time.Now()))
	wantDrains(t, h, "[1:0]")
	obey(t, h, "b a")
	if wantDrains(t, h, "[1:0]"); mayExist(h.ordersFile()) {
		t.Error("the file outlasts the orders")
	}
}

func TestDrainFollowsTheCard(t *testing.T) {
	for name, c := range map[string]struct {
		order      attribute.Order
		then, want string
	}{
		"swapped before it arrives": {orderFor(attribute.ToDrain, 1, "old", time.Now()), "a b", ""},
		"missing when it arrives":   {orderFor(attribute.ToDrain, 1, "old", time.Now()), "a old b", "old"},
		"by number":                 {orderFor(attribute.ToDrain, 1, "", time.Now()), "b a", "b"},
		"by number, then swapped":   {orderFor(attribute.ToDrain, 1, "", time.Now()), "a new", ""},
		"all, then one swapped":     {orderFor(attribute.ToDrain, attribute.NoIndex, "", time.Now()), "a new", "a"},
	} {
		h := announcedHost(t)
		obey(t, h, "a b", c.order)
		obey(t, h, c.then, c.order)
		var devices []gpu.Device
		for uuid := range strings.FieldsSeq(c.then) {
			devices = append(devices, gpu.Device{Properties: gpu.Properties{UUID: uuid}})
		}
		bookings, err := h.Bookings(Inventory{})
		check(t, err)
		got := ""
		for _, card := range bookings.Cards(devices) {
			if card.Drain != nil {
				got += card.UUID
			}
		}
		if got != c.want {
			t.Errorf("%s: %q is drained, want %q", name, got, c.want)
		}
	}
}

func TestOrderedResumeEndsOnlyEarlierDrains(t *testing.T) {
	h, before := announcedHost(t), time.Now().Add(-time.Minute)
	check(t, h.Drain(Drain{UUID: "a", Index: 0}))
	check(t, h.NoteXIDs([]XID{loggedXID("b", 1, 79, 1)}))
	check(t, h.addDrain(h.manualDrainsFile(), remapDrain("c", 2)))
	obey(t, h, "a b c", orderFor(attribute.ToResume, attribute.NoIndex, "", before))
	wantDrains(t, h, "[0:0 2:0 1:79]")
	obey(t, h, "a b c", orderFor(attribute.ToResume, 1, "b", time.Now()))
	wantDrains(t, h, "[0:0 2:0]")
	obey(t, h, "a b c", orderFor(attribute.ToResume, attribute.NoIndex, "", time.Now()))
	wantDrains(t, h, "[2:0]")
}

func TestOrderedResumeEndsAFailedRemapLast(t *testing.T) {
	h, now := announcedHost(t), time.Now().Add(time.Second)
	check(t, h.addDrain(h.manualDrainsFile(), remapDrain("b", 1)))
	check(t, h.Drain(Drain{UUID: "b", Index: 1}))
	obey(t, h, "a b", orderFor(attribute.ToResume, 1, "b", now))
	wantDrains(t, h, "[1:0]")
	obey(t, h, "a b", orderFor(attribute.ToResume, attribute.NoIndex, "", now.Add(time.Second)))
	wantDrains(t, h, "[1:0]")
	obey(t, h, "a b", orderFor(attribute.ToResume, 1, "b", now.Add(2*time.Second)))
	wantDrains(t, h, "[]")
}

func TestDrainByNumberWaitsForItsCard(t *testing.T) {
	h, drain := announcedHost(t), orderFor(attribute.ToDrain, 1, "", time.Now())
	obey(t, h, "a", drain)
	if wantDrains(t, h, "[]"); h.Ordered() != 0 {
		t.Error("the order counts as carried out")
	}
	obey(t, h, "a b", drain)
	wantDrains(t, h, "[1:0]")
	resume(t, h, []string{"a", "b"}, 1)
	obey(t, h, "a", drain)
	obey(t, h, "a b", drain)
	wantDrains(t, h, "[]")

	h = announcedHost(t)
	resumeAll := orderFor(attribute.ToResume, attribute.NoIndex, "", time.Now().Add(time.Second))
	obey(t, h, "a", drain)
	obey(t, h, "a", drain, resumeAll)
	obey(t, h, "a b", drain, resumeAll)
	wantDrains(t, h, "[]")
}
