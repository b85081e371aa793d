package attribute

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"gpusensor/gpu"
)

func valuesIn(block []byte) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(string(block)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			values[fields[1]] = fields[2]
		}
	}
	return values
}

// atQmaster returns what that has after the reports, if it acknowledges only the first of them.
func atQmaster(reports ...Report) map[string]string {
	w := newWriter("a")
	read := func(r Report) map[string]string { r.ToExecd = true; return valuesIn(w.of(&r)) }
	acknowledged := read(reports[0])
	stored := maps.Clone(acknowledged)
	for _, r := range reports[1:] {
		values := read(r)
		for name := range acknowledged {
			if _, stays := values[name]; !stays && acknowledged[name] != "" { // qmaster skips one without a value
				delete(stored, name)
			}
		}
		for name, value := range values {
			if old, isKnown := acknowledged[name]; old != value {
				if stored[name] = value; isKnown {
					acknowledged[name] = "" // execd forgets it
				}
			}
		}
	}
	return stored
}

func soundAndTroubled() (sound, troubled Report) {
	sound.Placeholders = []Number{{"gpu", 4}}
	troubled = sound
	sound.Snapshot = gpu.Snapshot{Driver: "550.54", Devices: []gpu.Device{{
		Properties: gpu.Properties{Name: "T4", CapabilityMajor: gpu.Known(7), CapabilityMinor: gpu.Known(5)},
	}}}
	sound.Uses = []Use{{Reason: "drained"}}
	troubled.Snapshot.Fault, troubled.Others = gpu.Fault{Code: 18, Text: "mismatch"}, []Number{{"gpu", 0}}
	return sound, troubled
}

func TestValuesReturnToASlowQmaster(t *testing.T) {
	sound, failed := soundAndTroubled()
	want, got := atQmaster(sound), atQmaster(sound, failed, sound, sound)
	if want["gpu"] = "4"; !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	for name, value := range atQmaster(sound, failed, sound) {
		number, err := strconv.ParseFloat(value, 64)
		if wanted, _ := strconv.ParseFloat(want[name], 64); value != want[name] && (err != nil || number != wanted) {
			t.Errorf("%s returns as %q in place of %q", name, value, want[name])
		}
	}
}

func TestABriefFaultDoesNotStayAtASlowQmaster(t *testing.T) {
	sound, failed := soundAndTroubled()
	slow := sound
	slow.Uses, slow.BadJobSettings = []Use{{Slow: "heat"}}, true
	for _, after := range []Report{sound, failed} {
		if got := atQmaster(sound, slow, after, after); got["cuda.0.slow"] != noText || got["cuda.badJobSettings"] != "0" {
			t.Errorf("got %v", got)
		}
	}
}

func TestOnlyExecdGetsPlaceholdersAndDecimals(t *testing.T) {
	sound, failed := soundAndTroubled()
	w := newWriter("a")
	want := string(w.of(&sound))
	w.of(&failed)
	if got := string(w.of(&sound)); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestAHolderReturnsOnceTheGrantsCanBeRead(t *testing.T) {
	held, _ := soundAndTroubled()
	blind := held
	held.Uses, blind.Snapshot.Fault.Code = []Use{{Holders: []Holder{{Job: "7.1", User: "alice"}}}}, 2
	if got := atQmaster(held, blind, held); got["cuda.0.jobs"] != "v1/7.1:alice" {
		t.Errorf("got %v", got)
	}
}

func TestAJobThatEndsLeavesNoPlaceholder(t *testing.T) {
	free, _ := soundAndTroubled()
	free.ToExecd = true
	held, w := free, newWriter("a")
	held.Uses = []Use{{Holders: []Holder{{Job: "7.1", User: "alice"}}}}
	before := valuesIn(w.of(&held))["cuda.0.jobs"]
	if after, stays := valuesIn(w.of(&free))["cuda.0.jobs"]; before != "v1/7.1:alice" || stays {
		t.Errorf("got %q, then %q", before, after)
	}
}

func TestNoPlaceholderHidesTheModelsOfQueues(t *testing.T) {
	whole, _ := soundAndTroubled()
	whole.ToExecd = true
	split, w := whole, newWriter("a")
	split.ByModel = true
	before := valuesIn(w.of(&whole))[Model.Name]
	if after, stays := valuesIn(w.of(&split))[Model.Name]; before != "T4" || stays {
		t.Errorf("got %q, then %q", before, after)
	}
}
