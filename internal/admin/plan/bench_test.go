package plan

import (
	"slices"
	"testing"

	"gpusensor/internal/gridengine/qstat"
)

// BenchmarkThousandHosts plans twice, as a run does: before its steps, and to read them back.
func BenchmarkThousandHosts(b *testing.B) {
	for _, s := range []struct {
		name, report string
		intent       Intent
	}{
		{"sensor only", fourH100, Intent{Cover: coverOf("none")}},
		{"plain", fourH100, Intent{}},
		{"one queue", fourH100, Intent{Cover: coverOf("queues=all.q")}},
		{"by model", mixed, Intent{ByModel: &ByModel{On: true}}},
	} {
		b.Run(s.name, func(b *testing.B) {
			reports := slices.Repeat([]string{s.report}, 1000)
			c := newCell(b, reports...).set("configuration/global/load_sensor=" + program)
			for i := range 10000 {
				c.jobs = append(c.jobs, qstat.Row{Number: i})
			}
			before := c.read()
			c.setup(s.intent, allSteps)
			states := []State{before, c.read()}
			for b.Loop() {
				var p Plan
				for _, state := range states {
					wanted, err := Want(goalOf(s.intent), state)
					c.must(err)
					p = Diff(state, wanted)
					p.FirstReports()
					p.SiteFileForHooks()
				}
				p.LeftOpen()
			}
		})
	}
}
