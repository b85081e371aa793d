package status

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// counter labels one host's units, and tells which of the free ones are stranded.
type counter struct {
	cluster *model.Cluster
	model.Host
}

func (c counter) host() ClusterHost {
	kind := c.Kind()
	host := ClusterHost{Host: c.Supply.Host, Slow: c.Slow}
	host.Model, host.MemoryBytes = kind.Model, uint64(min(kind.Memory, 1<<53))
	counted := true
	if c.Layout.Models != nil {
		host.Model, host.Models = attribute.Mixed, c.modelQueues()
		for _, pool := range host.Models {
			host.Counts = host.plus(pool.Counts)
		}
	} else {
		var whole model.Units
		whole, counted = c.WholeCards()
		host.Counts = c.withStranded(whole, c.queuesWithCapacity()...)
		host.Models = c.models(host.Counts)
	}
	host.Instances, host.Shares = c.instances(), c.shares()
	if slices.ContainsFunc(host.pools(), func(p KindCounts) bool { return p.Stranded > 0 }) {
		host.Lacks = cmp.Or(model.UsedUp(c.Supply), site.Slots.Name)
	}
	host.Note = c.note(counted || !c.Layout.IsZero(), host.Lacks)
	return host
}

func (c counter) note(counted bool, lacks string) string {
	switch {
	case !c.Up:
		return "down"
	case !c.Reporting:
		return "no sensor"
	case c.MIG > 0 && !counted:
		return "MIG: not managed"
	case !counted:
		return "no capacity"
	case c.Error.Code != 0:
		return c.ErrorText()
	case c.Unconfined > 0:
		return text.Count(c.Unconfined, "job") + " not confined"
	case lacks != "":
		return "stranded: no " + lacks + " left"
	case c.Reported.Model == attribute.Mixed && c.Layout.Models == nil:
		return "mixed: not by model"
	}
	return ""
}

// withStranded takes units whose jobs come through the queues or, if there are none, through any.
func (c counter) withStranded(units model.Units, queues ...string) Counts {
	n := Counts{Free: units.Free, InUse: units.InUse, Unusable: units.Unusable}
	if n.Free > 0 && (model.UsedUp(c.Supply) != "" || c.areFull(queues)) {
		n.Stranded = n.Free
	}
	return n
}

// areFull reports whether the queues have no slot left. Without any, it goes by those that take jobs with whole cards.
func (c counter) areFull(queues []string) bool {
	hasRoom := func(i qstat.QueueInstance) bool { return i.Used < i.Slots }
	isFull := func(i qstat.QueueInstance) bool { return !hasRoom(i) }
	instances := list.Where(c.Instances, func(i qstat.QueueInstance) bool {
		// Those that setup has added are for other cards.
		return slices.Contains(queues, i.Queue) || len(queues) == 0 && c.cluster.Site.Parents[i.Queue] == ""
	})
	// qmaster is asked which queues let in a job with a card only where that matters.
	main := c.cluster.Site.Main()
	isPartlyFull := slices.ContainsFunc(instances, isFull) && slices.ContainsFunc(instances, hasRoom)
	if isPartlyFull && len(queues) == 0 && main.Name != "" && main.IsGeneral() && c.cluster.Site.SlotQueues == nil {
		open := c.cluster.Qmaster.Select("-l", main.Name+"=1")
		instances = slices.DeleteFunc(instances, func(i qstat.QueueInstance) bool { return !open[i.Name] })
	}
	return len(instances) > 0 && !slices.ContainsFunc(instances, hasRoom)
}

// queuesWithCapacity returns the host's queues in which the site keeps its counts of whole cards;
// nil if some are kept on hosts.
func (c counter) queuesWithCapacity() []string {
	queues := slices.Clone(c.cluster.Site.SlotQueues)
	for _, count := range c.cluster.Site.Counts {
		if _, onHost := c.Load[count.Name]; count.IsWhole() && onHost && count.Queues == nil {
			return nil
		}
		queues = append(queues, count.Queues...)
	}
	return c.Own(queues)
}

func (c counter) models(whole Counts) []KindCounts {
	var pools []KindCounts
	for _, m := range c.MixedModels() {
		n := Counts{m.Free, m.InUse, m.Unusable, min(m.Free, whole.Stranded)}
		pools = append(pools, KindCounts{Model: m.Model, MemoryBytes: uint64(m.Memory), Counts: n})
	}
	return pools
}

func (c counter) modelQueues() []KindCounts {
	return list.Map(c.Layout.Models, func(own site.ModelQueue) KindCounts {
		n := c.withStranded(c.OfModelQueue(own), own.Queue)
		return KindCounts{Model: own.Kind.Model, MemoryBytes: uint64(own.Kind.Memory), Counts: n}
	})
}

func (c counter) instances() (pools []KindCounts) {
	for _, count := range c.cluster.Site.Counts {
		if _, hasCapacity := c.Load[count.Name]; count.Profile == "" || !hasCapacity {
			continue
		}
		pool := KindCounts{Request: count.Name, Counts: c.withStranded(c.OfProfile(count))}
		for _, card := range c.EachCard {
			for _, instance := range card.Instances {
				if instance.Profile == count.Profile {
					pool.Model, pool.MemoryBytes = card.Model, instance.TotalBytes.Value
				}
			}
		}
		if pool.Counts != (Counts{}) {
			pools = append(pools, pool)
		}
	}
	return pools
}

func (c counter) shares() (pools []KindCounts) {
	for _, shared := range c.Layout.Shares {
		pool := KindCounts{Request: site.ShareCount.Name, Card: &shared.Card, MemoryBytes: shared.Bytes}
		if shared.Card < len(c.EachCard) {
			pool.Model = c.EachCard[shared.Card].Model
		}
		pool.Counts = c.withStranded(c.OfSharedCard(shared), shared.Queue)
		pools = append(pools, pool)
	}
	return pools
}
