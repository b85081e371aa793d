package known

import (
	"context"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/wait"
	"gpusensor/qconf"
)

// Source reads the configuration in two parts. The policy needs only the first, which is quick on any cluster.
type Source interface {
	// Definitions fills in the complexes, the parallel environments and the cluster queues, as far as
	// they can be read: a plain submit host may read none of them, or only the complexes.
	Definitions(ctx context.Context, s *cluster.State) error
	// Hosts fills in those, with their queue instances, the quotas and the scheduler's configuration.
	Hosts(ctx context.Context, s *cluster.State) error
	// Closed returns the queue instances that take no job until an administrator acts.
	Closed(ctx context.Context) (qstat.Selection, error)
}

// Qconf is the Source of a real cell.
type Qconf struct{ Client cluster.Client }

// Definitions is that of a [Source].
func (q Qconf) Definitions(ctx context.Context, s *cluster.State) (err error) {
	if s.Complexes, err = q.Client.Complexes(ctx); err != nil {
		return err
	}
	return wait.All(func() error {
		environments, err := q.Client.All(ctx, "-sp", "pe_name")
		if err == nil {
			s.Environments = append([]cluster.Object{}, environments...) // nil stands for unread
		}
		return err
	}, func() error {
		queues, err := q.Client.All(ctx, "-sq", "qname")
		if err == nil {
			s.Queues = queues
		}
		return err
	})
}

// Hosts is that of a [Source].
func (q Qconf) Hosts(ctx context.Context, s *cluster.State) error {
	return q.Client.ReadCapacities(ctx, s)
}

// Closed is that of a [Source]. It leaves out what passes by itself: alarms, calendars and subordination.
func (q Qconf) Closed(ctx context.Context) (qstat.Selection, error) {
	return qstat.Client{Env: q.Client.Env, Timeout: lifetime}.Select(ctx, "-qs", "cdosuE")
}

// definitions are what the policy needs of the configuration. A part that has not been read is nil.
type definitions struct {
	// complexes are by name and by shortcut.
	complexes map[string]*definition
	rules     cluster.AllocationRules
	queues    []policy.Queue
}

// definition is a complex, with what a job is charged that does not request it.
type definition struct {
	qconf.Complex
	charged float64
}

func definitionsOf(state cluster.State) (all definitions) {
	all.queues = policy.QueuesOf(state.Queues)
	if state.Complexes.Rows != nil {
		all.complexes = map[string]*definition{}
	}
	for _, row := range state.Complexes.Rows {
		d := &definition{Complex: row}
		// A job that does not request a FORCED complex does not run at all.
		if site.PerOf(row) != "" && row.Requestable != "FORCED" {
			d.charged, _ = syntax.Number(row.Default)
		}
		all.complexes[row.Name], all.complexes[row.Shortcut] = d, d
	}
	if state.Environments != nil {
		all.rules = cluster.RulesOf(state.Environments)
	}
	return all
}

// update keeps the parts that could not be read again.
func (d *definitions) update(fresh definitions) {
	if fresh.complexes != nil {
		d.complexes = fresh.complexes
	}
	if fresh.rules != nil {
		d.rules = fresh.rules
	}
	if fresh.queues != nil {
		d.queues = fresh.queues
	}
}
