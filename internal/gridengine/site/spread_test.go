package site

import "testing"

func TestOtherHostsGetCardsOnlyIfNoOtherJobFits(t *testing.T) {
	s := Site{Counts: []Count{{Name: "gpu", Per: PerJob}}}
	for part, want := range map[string]int{"1000": 0, "0": 0, "416666": 4, "416625": 0, "2000": 0} {
		var r ScopedRequest
		r.Add(s, AllTasks, "gpu", "4")
		r.Add(s, AllTasks, "cuda.host", part)
		if master, other := s.Cards(r.At(s, Place{Slots: 24, Master: true})), s.Cards(r.At(s, Place{Slots: 24})); master != 4 || other != want {
			t.Errorf("cuda.host=%s: got %d and %d cards, want 4 and %d", part, master, other, want)
		}
	}
}
