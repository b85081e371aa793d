package loadsensor

import (
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/sys/wait"
)

// The sensor asks qmaster for its host's orders at every so many reports. A drain need not hurry, since
// the prolog asks too. No job comes for a card that is drained, so a resume has only the sensor.
const (
	reportsPerAsking        = 10
	reportsPerAskingDrained = 2
)

// orderWatch carries out the drains and resumes that come from other hosts.
type orderWatch struct {
	wait.Background
	pace
}

// obeyOrders returns the value of attribute.Ordered. The drains must be read after it.
func (k *keeper) obeyOrders() gpu.Reading[uint64] {
	if !k.underExecd {
		return gpu.Reading[uint64]{}
	}
	interval := reportsPerAsking
	if len(k.drains) > 0 {
		interval = reportsPerAskingDrained
	}
	if host, inventory := k.host, k.inventory; len(inventory.UUIDs) > 0 && k.orders.isDue(interval) {
		k.orders.Start(100*time.Millisecond, func() {
			// After a failure the next try does it, or the prolog, which tells why it cannot.
			if orders, err := host.AskOrders(inventory, 30*time.Second); err == nil {
				_ = host.Obey(orders, inventory.UUIDs, lockTimeout)
			}
		})
	}
	return gpu.Known(k.host.Ordered())
}
