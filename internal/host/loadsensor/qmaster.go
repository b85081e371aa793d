package loadsensor

import (
	"context"
	"errors"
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
// proves it, however it was installed. Before the first job that needs qconf, which may answer
// only on an admin host.
func (k *keeper) hooksInUse() bool {
	if k.host.HookRanLately() {
		return true
	}
	return k.hasProlog.get(false, func() (bool, error) {
		return k.cluster().HasProlog(context.Background(), k.host.Spool.Host())
	})
}

// askCapacity returns the host's capacity of the count. On a host that may not use qconf,
// only its field Set is known.
func (k *keeper) askCapacity(count string, fallback site.Capacity) site.Capacity {
	return k.capacity.get(fallback, func() (site.Capacity, error) {
		ctx := context.Background()
		name := k.host.Spool.Host()
		counting := site.Counting(count)
		hosts, err := k.cluster().Hosts(ctx, []string{name})
		if errors.Is(err, cell.ErrDenied) {
			set, err := qstat.Client{Env: k.host.Env, Timeout: 30 * time.Second}.HasCapacity(ctx, name, counting)
			return site.Capacity{Set: set}, err
		} else if err != nil {
			return site.Capacity{}, err
		}
		return counting.Offer(hosts[0]).Capacity, nil
	})
}
