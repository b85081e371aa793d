package site

import (
	"fmt"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/sys/list"
)

func TestDrainShowsBeforeItsHostReportsIt(t *testing.T) {
	const reported = "cuda.count=2,cuda.healthy=2,cuda.0.healthy=1,cuda.1.healthy=1,cuda.0.uuid=a,cuda.1.uuid=b,"
	for values, want := range map[string]string{
		"cuda.ordered=0,cuda.order.0=v1/drain:0:b:5:carol:a+2C_b":                          "[ drained: a, b]",
		"cuda.ordered=5,cuda.order.0=v1/drain:0:a:5:carol:resumed_on_the_host":             "[ ]",
		"cuda.ordered=0,cuda.order=v1/drain:-1::5:carol:x,cuda.order.1=v1/resume:1::6:c:":  "[drained: x ]",
		"cuda.ordered=0,cuda.order=v1/drain:-9::5:carol:x/melt:0::5:c:x/drain:0/drain:0::": "[ ]",
	} {
		load := cluster.ParseAssignments(reported + values)
		cards := Site{}.Offer(cluster.Host{Load: load}).CardReports(load, 2)
		if got := fmt.Sprint(list.Map(cards, func(c CardReport) string { return c.Reason })); got != want {
			t.Errorf("%s: got %s, want %s", values, got, want)
		}
	}
}
