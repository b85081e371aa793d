package testdriver

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// MaxInstances is the number of MIG instances that a card can have.
const MaxInstances = 7

// Instance mirrors struct instance in standin/nvml.c.
type Instance struct {
	Profile [32]byte
	UUID    [48]byte
	// Present is 0 for an empty place. Error is the return code of every call on the instance.
	Present, Error                      int64
	GPUInstance, ComputeInstance, Total int64
	// Used is what its GPU instance uses without a process. Utilization can be read from Hopper on.
	Used, Utilization int64
	ProcessList
}

var profilePattern = regexp.MustCompile(`^(?:(\d)c\.)?((\d)g\.(\d+)gb.*)$`)

// Partition switches MIG on for the card, and replaces its instances with idle ones that have
// new UUIDs. Neighbours such as "1c.3g.40gb" share a GPU instance while it has room. An
// instance has 256 MiB less than its profile says. Nothing checks that they fit the card.
func (h *Host) Partition(card int, profiles ...string) {
	c := &h.Cards[card]
	for n := range c.Instances {
		atomic.StoreInt64(&c.Instances[n].Present, 0)
	}
	c.partitionings++
	for n, instance := range layOut(profiles) {
		SetText(instance.UUID[:], fmt.Sprintf("MIG-%08d-0000-0000-%04d-%012d", c.partitionings, card, n))
		c.Instances[n] = instance
		atomic.StoreInt64(&c.Instances[n].Present, 1)
	}
	c.MIG = 1
}

// layOut numbers the GPU instances from 1, so that a mix-up with their places shows.
func layOut(profiles []string) []Instance {
	if len(profiles) > MaxInstances {
		panic("more MIG instances than a card can have")
	}
	var instances []Instance
	var last Instance
	var lastKind string
	var freeSlices int64
	for _, profile := range profiles {
		parts := profilePattern.FindStringSubmatch(profile)
		if parts == nil {
			panic(profile + " is not a MIG profile")
		}
		number := func(part int) int64 {
			n, _ := strconv.ParseInt(parts[part], 10, 64)
			return n
		}
		kind, needed := parts[2], cmp.Or(number(1), number(3))
		if kind == lastKind && needed <= freeSlices {
			last.ComputeInstance++
		} else {
			last = Instance{GPUInstance: last.GPUInstance + 1, Total: number(4)<<30 - 256<<20}
			lastKind, freeSlices = kind, number(3)
		}
		freeSlices -= needed
		SetText(last.Profile[:], profile)
		instances = append(instances, last)
	}
	return instances
}

// InstanceUUID returns the UUID that the card's instance n has now.
func (h *Host) InstanceUUID(card, n int) string {
	return unix.ByteSliceToString(h.Cards[card].Instances[n].UUID[:])
}
