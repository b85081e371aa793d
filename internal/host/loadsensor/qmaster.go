package loadsensor

import (
	"context"
	"errors"
	"slices"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

func (k *keeper) cluster() cluster.Client {
	return cluster.Client{Client: qconf.Client{Env: k.host.Env}}
}

// hooksInUse finds out whether jobs on this host go through the hooks. A hook that has run
// proves it, however it was installed. Until then it asks qconf, which may answer only on an
// admin host.
func (k *keeper) hooksInUse() bool {
	if k.host.HookRanLately() {
		return true
	}
	return k.hasProlog.get(false, func() (bool, error) {
		return k.cluster().HasProlog(context.Background(), k.host.Name())
	})
}

// capacities is what qmaster has said of the host. On one that may not use qconf, only the
// names of the host's own Capacities are known.
type capacities struct {
	site.Offer
	known bool
}

func (k *keeper) askCapacities(s site.Site) capacities {
	return k.capacity.get(capacities{}, func() (capacities, error) {
		ctx, name := context.Background(), k.host.Name()
		hosts, err := k.cluster().Hosts(ctx, []string{name})
		if errors.Is(err, cell.ErrDenied) {
			found, err := qstat.Client{Env: k.host.Env, Timeout: 30 * time.Second}.Capacities(ctx, name, s)
			return capacities{site.Offer{Capacities: found}, true}, err
		} else if err != nil {
			return capacities{}, err
		}
		isInQueues := func(count site.Count) bool { return count.Queues != nil }
		if s.SlotQueues != nil || slices.ContainsFunc(s.Counts, isInQueues) {
			hosts[0].Instances, err = k.cluster().Instances(ctx, "*@"+name)
		}
		return capacities{s.Offer(hosts[0]), true}, err
	})
}

// ruleNamesHost is false unless the quota is known to limit this host. qquota tells that only while jobs
// run here; without any, a load value is exact and does no harm beside the quota.
func (k *keeper) ruleNamesHost(s site.Site, hasJobs bool) bool {
	if !hasJobs {
		return false
	} else if !k.inQuota.last(false) {
		k.inQuota.forget()
	}
	return k.inQuota.get(false, func() (bool, error) {
		client := qstat.Client{Env: k.host.Env, Timeout: 30 * time.Second}
		uses, err := client.Quotas(context.Background(), "root", s.CountNames())
		return slices.ContainsFunc(uses, func(use qstat.QuotaUse) bool {
			return site.IsSetupsRule(use.Rule) && cluster.HasHost(use.Hosts, k.host.Name())
		}), err
	})
}
