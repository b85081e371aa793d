package why

import (
	"context"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/sys/once"
)

// qmaster is the Qmaster of an inquiry. It asks each question once.
type qmaster struct {
	*inquiry
	ctx          context.Context
	selections   once.Map[[2]string, qstat.Selection]
	environments once.Map[string, qstat.Environment]
	spreading    once.Map[string, bool]
}

func (q *qmaster) Select(option, value string) qstat.Selection {
	return q.selections.Get([2]string{option, value}, func() qstat.Selection {
		selection, err := q.client.Select(q.ctx, option, value)
		q.fail(err)
		return selection
	})
}

func (q *qmaster) Environment(name string) qstat.Environment {
	return q.environments.Get(name, func() qstat.Environment { return q.client.Environment(q.ctx, name) })
}

// Spreads tries a job that no one host could hold, nor all with one slot each.
func (q *qmaster) Spreads(environment string) bool {
	return q.spreading.Get(environment, func() bool {
		offered, hosts, largest := q.Select("-pe", environment), 0, 0
		for _, host := range q.Hosts {
			slots := 0
			for _, instance := range host.Instances {
				if offered[instance.Name] && !q.Site.Layouts[host.Host].SharesThrough(instance.Queue) {
					slots += instance.Slots
				}
			}
			hosts, largest = hosts+min(slots, 1), max(largest, slots)
		}
		slots := (max(hosts, largest) + 1) | 1 // odd, so that a rule of 2, 4 or 8 for each host fails
		return q.tryLike(q.ctx, qstat.Empty, qstat.Submission{Owner: q.user, Environment: environment, FewestSlots: slots}).Fits
	})
}
