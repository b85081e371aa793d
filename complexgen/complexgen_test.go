package complexgen

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gpusensor/qconf"
	"gpusensor/sensor"
)

func TestInstallIsIdempotentAndRemoveUndoesIt(t *testing.T) {
	sitesName := rapid.OneOf(rapid.StringMatching(`[a-z]{1,8}`),
		rapid.SampledFrom([]string{"cuda.devices", "cuda.0.busId", "cuda.00.name", "cuda.x.name"}))
	rapid.Check(t, func(t *rapid.T) {
		site := qconf.ComplexList{ExtraColumns: []string{"aapre", "novel"}}
		for _, name := range append(rapid.SliceOfDistinct(sitesName, rapid.ID).Draw(t, "names"), "mem_free") {
			own := qconf.Complex{Name: name, Shortcut: name, Type: "INT", Extra: []string{"YES", "7"}}
			site.Rows = append(site.Rows, own)
		}
		devices := rapid.IntRange(0, 12).Draw(t, "devices")
		wanted := Definitions(devices, sensor.Options{NoLive: rapid.Bool().Draw(t, "noLive")})
		first, err := Install(site, wanted, false)
		if err != nil || len(first.Added) != len(wanted) {
			t.Fatalf("added %d of %d: %v", len(first.Added), len(wanted), err)
		}
		if row, _ := first.Result.Find("cuda.count"); !cmp.Equal(row.Extra, []string{"NO", "7"}) {
			t.Errorf("extra columns of a new row: %v", row.Extra)
		}
		if second, _ := Install(first.Result, wanted, true); second.Changes() {
			t.Errorf("a second run changes %v", second)
		}
		if diff := cmp.Diff(site, Remove(first.Result).Result); diff != "" {
			t.Error(diff)
		}
	})
}

func TestErrNamesEveryConflict(t *testing.T) {
	present, err := qconf.ParseComplexes(
		"cuda.count n STRING == YES NO NONE 0\ncard_model cuda.model STRING == YES NO NONE 0\n")
	if err != nil {
		t.Fatal(err)
	}
	const (
		differs = "the complex cuda.count is already defined differently: cuda.count n STRING == YES NO NONE 0"
		clashes = "cannot add the complex cuda.model: that is the shortcut of card_model"
	)
	for force, want := range map[bool]string{false: differs + "\n" + clashes, true: clashes} {
		plan, err := Install(present, Definitions(0, sensor.Options{}), force)
		if err != nil {
			t.Fatal(err)
		}
		if got := plan.Err(); got == nil || got.Error() != want {
			t.Errorf("with force %v: got %v, want %s", force, got, want)
		}
	}
}
