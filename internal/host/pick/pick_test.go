package pick

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
)

func TestPick(t *testing.T) {
	for _, c := range []struct {
		name string
		// models has a letter for each card, a capital for one with more memory; held, drained and slow have their indices.
		models, held, drained, slow string
		capacity, ids, model        string
		count, most                 int
		want                        string
	}{
		{name: "one model", models: "abab", held: "0", count: 2, want: "[1 3]"},
		{name: "the model with the fewest", models: "aaabb", count: 2, want: "[3 4]"},
		{name: "the smallest card", models: "AAbb", held: "2", count: 1, want: "[3]"},
		{name: "the smallest cards", models: "AAbbb", count: 2, want: "[2 3]"},
		{name: "a large card for want of a small one", models: "Ab", held: "1", count: 1, want: "[0]"},
		{name: "a granted id outranks the size", models: "Ab", capacity: "2(0 1)", ids: "0", count: 1, want: "[0]"},
		{name: "mixed for want of one", models: "ab", count: 2, want: "[0 1]"},
		{
			name: "granted ids outrank the model", models: "abab", capacity: "4(0-3)", ids: "0 1", count: 2,
			want: "[0 1]",
		},
		{name: "sound cards first", models: "aaaa", slow: "02", count: 2, want: "[1 3]"},
		{name: "a slow card for want of sound ones", models: "aaaa", slow: "012", count: 2, want: " 3]"},
		{name: "all are slow", models: "aa", slow: "01", count: 2, want: "[0 1]"},
		{name: "one model outranks a sound card", models: "aab", slow: "0", count: 2, want: "[0 1]"},
		{name: "a sound model outranks the rarer", models: "aaabb", slow: "3", count: 2, want: "[0 1]"},
		{
			name: "a sound card for a slow one's id", models: "aa", slow: "0", capacity: "2(0 1)", ids: "0",
			count: 1, want: "[1]",
		},
		{
			name: "a slow card that is shared", models: "aa", slow: "0", capacity: "4(0 0 1 1)", ids: "0",
			count: 1, want: "[0]",
		},
		{name: "a shared card", models: "aaaa", held: "0", capacity: "4(0 0 1 1)", ids: "0", count: 1, want: "[0]"},
		{name: "both shares of a card", models: "aa", capacity: "4(0 0 1 1)", ids: "1", count: 2, want: "[1]"},
		{
			name: "shares with other names", models: "aa", held: "1", capacity: "4(x x y y)", ids: "y",
			count: 1, want: "[1]",
		},
		{name: "a shared card that is drained", models: "aaa", held: "1", drained: "0",
			capacity: "4(0 0 1 1)", ids: "0", count: 1,
			want: "GPU 0: drained: fan; GPU 1: held by job 1.1; GPU 2: its id is not in the host's capacity"},
		{
			name: "an id granted twice by mistake", models: "aaaa", capacity: "4(0-3)", ids: "0 1", count: 3,
			want: "[0 1 2]",
		},
		{
			name: "an unshared id that is still held", models: "aa", held: "0", capacity: "2(0 1)", ids: "0",
			count: 1, want: "[1]",
		},
		{
			name: "a card that is kept back", models: "aaa", drained: "1", capacity: "2(1 2)", ids: "1",
			count: 1, want: "[2]",
		},
		{
			name: "a card has vanished", models: "aaa", held: "12", most: 4, capacity: "3(1-3)", ids: "3",
			count: 1, want: "GPU 0: its id is not in",
		},
		{
			name: "a shared card has vanished", models: "aaa", most: 4, capacity: "4(2 2 3 3)", ids: "2",
			count: 1, want: "[2]",
		},
		{name: "a count for one model", models: "abab", model: "b", count: 1, want: "[1]"},
		{
			name: "too few of that model", models: "ab", model: "b", count: 2,
			want: "GPU 0: its model is a, and gpu is for b",
		},
		{
			name: "its ids are the host's", models: "aabb", model: "b", capacity: "2(2 3)", ids: "3", count: 1,
			want: "[3]",
		},
		{
			name: "its ids count its own cards", models: "aabb", model: "b", capacity: "2(0 1)", ids: "1",
			count: 1, want: "[3]",
		},
		{
			name: "ids that count from 1", models: "aa", held: "1", capacity: "2(gpu1 gpu2)", ids: "gpu2",
			count: 1, want: "[0]",
		},
	} {
		var devices []gpu.Device
		var bookings state.Bookings
		for index, model := range c.models {
			uuid := fmt.Sprint("GPU-", index)
			devices = append(devices, gpu.Device{Properties: gpu.Properties{Name: string(model), UUID: uuid}})
			if unicode.IsUpper(model) {
				devices[index].TotalBytes = gpu.Reading[uint64]{Value: 80 << 30, Known: true}
			}
			if strings.Contains(c.slow, fmt.Sprint(index)) {
				devices[index].Slow = "heat"
			}
			if strings.Contains(c.held, fmt.Sprint(index)) {
				bookings.Grants = append(bookings.Grants, grant.Grant{
					JobID: spool.JobID{Number: 1, Task: 1}, Units: []grant.Unit{{ID: uuid}},
				})
			}
			if strings.Contains(c.drained, fmt.Sprint(index)) {
				bookings.Drains = append(bookings.Drains, state.Drain{UUID: uuid, Reason: "fan"})
			}
		}
		capacity := site.ParseCapacity(c.capacity)
		capacity.Name = "gpu"
		wanted := Entitlement{
			Needs: []site.Need{{Count: site.Count{Name: "gpu", Model: c.model}, Units: c.count}},
			Offer: site.Offer{Capacities: []site.Capacity{capacity}}, MostCards: c.most,
		}
		if c.ids != "" {
			wanted.IDs = map[string][]string{"gpu": strings.Fields(c.ids)}
		}
		units, err := wanted.Units(gpu.Snapshot{Devices: devices}, bookings)
		var cards []int
		for _, unit := range units {
			cards = append(cards, unit.Card)
		}
		if got := fmt.Sprint(cards, err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAJobGetsNoCardFromADriverThatIsTooOld(t *testing.T) {
	d := Entitlement{Needs: []site.Need{{Count: site.Count{Name: "gpu"}, Units: 1}}}
	if err := d.Request.Add(d.Site, "cuda.version", "12040"); err != nil {
		t.Fatal(err)
	}
	for version, isRefused := range map[int]bool{12020: true, 12040: false} {
		_, err := d.Units(gpu.Snapshot{CUDAVersion: gpu.Known(version)}, state.Bookings{})
		if strings.Contains(fmt.Sprint(err), "needs cuda.version=12040") != isRefused {
			t.Errorf("with %d: %v", version, err)
		}
	}
}
