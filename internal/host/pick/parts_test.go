package pick

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

const gib = 1 << 30

// partsHost has an H100, a T4, a card with two MIG instances and a shared one of 80 GiB.
func partsHost() (gpu.Snapshot, site.Site, state.Bookings) {
	host := gpu.Snapshot{CapsMajor: gpu.Known(240)}
	for i, name := range []string{"H100", "T4", "H100", "H100"} {
		host.Devices = append(host.Devices, gpu.Device{Properties: gpu.Properties{
			Name: name, UUID: fmt.Sprint("GPU-", i), TotalBytes: gpu.Known[uint64](80 * gib),
		}})
	}
	host.Devices[2].MIG = true
	host.Devices[2].Instances = []gpu.Instance{
		{UUID: "MIG-a", Profile: "1g.10gb", CapMinors: []int{3, 4}},
		{UUID: "MIG-b", Profile: "1g.10gb", CapMinors: []int{5, 6}},
	}
	layout := site.Layout{
		HasMIG: true, Instances: map[string]int{"1g.10gb": 2},
		Models: []site.ModelQueue{
			{Queue: "h.q", Kind: site.Kind{Model: "H100"}, Cards: 1},
			{Queue: "t.q", Kind: site.Kind{Model: "T4"}, Cards: 1},
		},
		Shares: []site.SharedCard{{Queue: "s.q", Card: 3, UUID: "GPU-3", Bytes: 80 * gib}},
	}
	return host, site.New("gpu").WithCount(site.ProfileCount("1g.10gb")).WithCount(site.ShareCount),
		state.Bookings{Layout: layout}
}

func holding(units ...grant.Unit) []grant.Grant {
	return []grant.Grant{{JobID: spool.JobID{Number: 7, Task: 1}, Units: units}}
}

func TestPartsOfAHost(t *testing.T) {
	instance := site.Need{Count: site.ProfileCount("1g.10gb"), Units: 1}
	share := func(size uint64) site.Need { return site.Need{Count: site.ShareCount, Units: 1, Bytes: size * gib} }
	cards := func(per site.Per, n int) site.Need {
		return site.Need{Count: site.Count{Name: "gpu", Per: per}, Units: n}
	}
	in := func(queues ...string) site.Place {
		place := site.Place{Slots: len(queues), FirstQueue: queues[0], Queues: map[string]int{}}
		for _, queue := range queues {
			place.Queues[queue]++
		}
		return place
	}
	for name, test := range map[string]struct {
		need  site.Need
		place site.Place
		held  []grant.Grant
		want  string
	}{
		"the queue's model": {cards(site.PerJob, 1), in("t.q", "h.q"), nil, "GPU-1"},
		"never another model": {
			cards(site.PerJob, 2), in("h.q"), nil,
			"not that of the job's queue; GPU 2: MIG is on; GPU 3: set aside for sharing",
		},
		"a card for each slot": {cards(site.PerSlot, 2), in("t.q", "h.q"), nil, "GPU-0 GPU-1"},
		"half a card for each slot": {
			cards(site.PerSlot, 1), in("t.q", "h.q"), holding(grant.Unit{ID: "GPU-0"}), "GPU-1",
		},
		"the next instance": {
			instance, in("h.q"), holding(grant.Unit{ID: "MIG-a", Parent: "GPU-2", Profile: "1g.10gb"}), "MIG-b",
		},
		"a card held before MIG": {instance, in("h.q"), holding(grant.Unit{ID: "GPU-2"}), "GPU 2: held by job 7.1"},
		"nodes of a former instance": {
			instance, in("h.q"),
			holding(grant.Unit{
				ID: "MIG-old", Parent: "GPU-2", Profile: "2g.20gb",
				Caps: []confine.DeviceNode{{Minor: 3}, {Minor: 4}},
			}),
			"MIG-b",
		},
		"a profile that is gone": {
			site.Need{Count: site.ProfileCount("3g.40gb"), Units: 1}, in("h.q"), nil, "run gpusensor setup",
		},
		"the rest of a card": {
			share(30), in("s.q"), holding(grant.Unit{ID: "GPU-3", Share: true, MemoryBytes: 50 * gib}), "GPU-3",
		},
		"more than the rest": {
			share(31), in("s.q"), holding(grant.Unit{ID: "GPU-3", Share: true, MemoryBytes: 50 * gib}),
			"only 30G is left",
		},
		"a card held before sharing": {share(1), in("s.q"), holding(grant.Unit{ID: "GPU-3"}), "held whole by job 7.1"},
		"a queue without a card":     {share(1), in("h.q"), nil, "no card that is shared through h.q is there"},
	} {
		host, s, bookings := partsHost()
		bookings.Grants = test.held
		units, err := Entitlement{Site: s, Needs: []site.Need{test.need}, Place: test.place}.Units(host, bookings)
		var ids []string
		for _, unit := range units {
			ids = append(ids, unit.ID)
		}
		got := strings.Join(ids, " ")
		if got != test.want && (!errors.Is(err, ErrTooFew) || !strings.HasSuffix(err.Error(), test.want)) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, test.want)
		}
	}
}

func TestRepeatedIdOfASharedCardIsReplaced(t *testing.T) {
	host, s, bookings := partsHost()
	bookings.Layout.Models, bookings.Grants = nil, holding(grant.Unit{ID: "GPU-3", Share: true, MemoryBytes: gib})
	capacity := site.ParseCapacity("4(0 0 3 3)")
	capacity.Name = "gpu"
	demand := Entitlement{
		Site: s, Needs: []site.Need{{Count: s.Main(), Units: 1}}, IDs: map[string][]string{"gpu": {"3"}},
		Offer: site.Offer{Capacities: []site.Capacity{capacity}},
	}
	if units, err := demand.Units(host, bookings); err != nil || units[0].Card != 0 {
		t.Errorf("got %+v, %v", units, err)
	}
}

func TestUsableCountsABadUnitOnlyWhileItIsHeld(t *testing.T) {
	everyCard := []state.Drain{{UUID: "GPU-0"}, {UUID: "GPU-1"}, {UUID: "GPU-2"}, {UUID: "GPU-3"}}
	held := holding(grant.Unit{ID: "GPU-1", Resource: "gpu"}, grant.Unit{
		ID: "MIG-a", Parent: "GPU-2", Profile: "1g.10gb", Resource: "mig.1g.10gb",
	},
		grant.Unit{ID: "GPU-3", Share: true, MemoryBytes: gib})
	for _, test := range []struct {
		drains []state.Drain
		held   []grant.Grant
		want   string
	}{
		{nil, nil, "[2 2 1 1 85899345920]"},
		{nil, held, "[2 2 1 1 85899345920]"},
		{everyCard, held, "[1 1 0 1 0]"},
		{everyCard, nil, "[0 0 0 0 0]"},
	} {
		host, s, bookings := partsHost()
		bookings.Drains, bookings.Grants = test.drains, test.held
		supply := Supply{Site: s, Bookings: bookings, Cards: bookings.Cards(host.Devices)}
		var usable []int
		for _, pool := range s.Pools(bookings.Layout) {
			usable = append(usable, supply.Usable(pool))
		}
		if got := fmt.Sprint(usable); got != test.want {
			t.Errorf("%d drained, %d jobs: cards, instances, H100s, T4s and bytes are %s, want %s",
				len(test.drains), len(test.held), got, test.want)
		}
	}
}

func TestFreeCountWithRSMAPIDs(t *testing.T) {
	var devices []gpu.Device
	for _, uuid := range []string{"GPU-a", "GPU-b", "GPU-c", "GPU-d"} {
		devices = append(devices, gpu.Device{Properties: gpu.Properties{UUID: uuid}})
	}
	cards := state.Bookings{
		Drains: []state.Drain{{UUID: "GPU-a"}}, Grants: holding(grant.Unit{ID: "GPU-b", Card: 1}),
	}.Cards(devices)
	for capacity, want := range map[string]int{
		"4":              2,
		"4(0-3)":         2,
		"3(0-2)":         1,
		"2(0 1)":         0,
		"2(GPU-a GPU-d)": 1,
		"2(left right)":  2, // labels, which name no card
	} {
		supply := Supply{
			Cards: cards, Offer: site.Offer{Capacities: []site.Capacity{site.ParseCapacity(capacity)}},
			MostCards: len(devices),
		}
		if got := supply.Free(site.QuotaPool{}); got != want {
			t.Errorf("gpu=%s: %d are free, want %d", capacity, got, want)
		}
	}
}
