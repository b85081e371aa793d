package loadsensor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/pick"
)

func TestFirstReportsLastUntilQmasterCanHaveOne(t *testing.T) {
	for _, c := range []struct{ first, later []time.Duration }{
		{first: []time.Duration{0, 40}, later: []time.Duration{80, 120}},
		{first: []time.Duration{0, 0, 1, 2, 3}, later: []time.Duration{4, 5}},
		{first: []time.Duration{0, 10, 13}, later: []time.Duration{14}},
	} {
		var o firstReports
		for i, second := range append(c.first, c.later...) {
			if got := o.includes(time.Unix(1e9, 0).Add(second * time.Second)); got != (i < len(c.first)) {
				t.Errorf("%v: got %v for report %d", c, got, i)
			}
		}
	}
}

func TestOnlyFirstReportsToExecdHavePlaceholders(t *testing.T) {
	host := newTestHost(t, eightH100)
	hasPlaceholders := func(s *Sensor) bool {
		var out strings.Builder
		host.check(attribute.Serve(strings.NewReader("\n"), &out, "a", s.Report))
		return strings.Contains(out.String(), "a:cuda.profiles:NONE\n")
	}
	s := host.start()
	if first, second := hasPlaceholders(s), hasPlaceholders(s); !first || !second {
		t.Error("a first report has none")
	}
	if s.firstReports.ends = time.Now(); hasPlaceholders(s) {
		t.Error("a later report has them")
	}
	byHand := host.options()
	if byHand.Spool = ""; hasPlaceholders(host.startWith(byHand)) {
		t.Error("a sensor that is run by hand has them")
	}
}

func TestACountWithoutACapacityHasNoPlaceholder(t *testing.T) {
	counting := site.New("gpu")
	supply, pools := pick.Supply{MostCards: 4}, counting.Pools(site.Layout{})
	if got := allUnits(supply, pools, capacities{counting.Offer(cluster.Host{}), true}); got != nil {
		t.Errorf("without a capacity: %v", got)
	}
	offer := counting.Offer(cluster.Host{Values: cluster.ParseAssignments("gpu=3")})
	for _, heard := range []capacities{{offer, true}, {}} {
		if got := allUnits(supply, pools, heard); !slices.Equal(got, []attribute.Number{{Name: "gpu", Value: 4}}) {
			t.Errorf("with %v: %v", heard.Capacities, got)
		}
	}
}
