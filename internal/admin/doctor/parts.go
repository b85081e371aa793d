package doctor

import (
	"slices"
	"strings"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

var partChecks = family{section: "instances, models and shares", applies: (*facts).hasCluster, checks: []check{
	bySetup("mig-changed", Problem, "the MIG instances of %s are not those that setup counted"),
	bySetup("mig-queues-changed", Problem,
		"the queues of %s that can give a job a MIG instance are not those that setup saw"),
	bySetup("models-changed", Problem, "the models or the queues of %s are not those that setup made copies for"),
	bySetup("shares-changed", Problem, "a shared card of %s has been replaced, or it or its queue is gone"),
	bySetup("queue-values-wrong", Problem, "not as the MIG instances, models and shared cards need them: %s"),
	{"mig-without-queue", Problem, func(f *facts) []Finding {
		if !f.cover.Enforces() { // the site has asked for no cards to be handed out
			return nil
		}
		hosts := f.hostsWhere(func(o site.Offer) bool {
			return o.MIG > 0 && !o.Layout.HasMIG && !lacksCards(o) && f.isOursToCount(o) &&
				f.setup.wouldNotMend(o.Host, "mig-changed")
		})
		setup := f.setupWith("")
		if f.cover != nil {
			setup = f.setupOfQueue("QUEUE", "")
		}
		return aboutHosts(hosts, "qconf -aq, and then "+setup, plan.NoQueueForMIG)
	}},
	{"cards-missing", Problem, func(f *facts) []Finding {
		hosts := f.hostsWhere(lacksCards)
		force := f.forcedSetup(hosts)
		return aboutHosts(hosts, "on the host: nvidia-smi; dmesg | grep NVRM; if the cards are gone for good: "+force,
			"fewer cards are on %s than setup saw")
	}},
	{"models-mixed", Note, func(f *facts) []Finding {
		countsModels := slices.ContainsFunc(f.Site.Counts, func(count site.Count) bool { return count.Model != "" })
		return aboutHosts(f.hostsWhere(func(o site.Offer) bool {
			return !countsModels && o.Trusted() && o.Layout.Models == nil && o.HasSeveralModels()
		}), plan.RemedyForMixedHosts(f.Site, f.cover), plan.MixedHosts)
	}},
	{"models-hidden", Note, func(f *facts) []Finding {
		hosts := f.hostsWhere(func(o site.Offer) bool { return o.Up && o.HidesModels() && o.Digest == f.Stored.Digest })
		return aboutHosts(hosts, "if that lasts over two load intervals, restart execd there",
			"a load value hides the models of %s, so no job that names one starts there")
	}},
	{"shares-only-watched", Note, func(f *facts) []Finding {
		var hosts []string
		for _, host := range f.Hosts {
			branch, _, _ := strings.Cut(host.Load.Get(attribute.Driver.Name), ".")
			if f.Site.Layouts[host.Name].Shares != nil && len(branch) == 3 && branch < "615" {
				hosts = append(hosts, host.Name)
			}
		}
		return aboutHosts(hosts, noRemedy, "the driver on %s cannot hold jobs to their shares, as 615 and later can, "+
			"so they are only checked at each load report")
	}},
	{"quota-off", Note, func(f *facts) []Finding {
		hosts := f.hostsWhere(func(o site.Offer) bool { return o.Layout.Queues() != nil && !f.Site.HasQuota(o.Host) })
		return aboutHosts(hosts, noRemedy,
			"without the quota, jobs are sent to a model's or a shared card on %s that is out of service, and requeued")
	}},
	{"copy-differs", Note, copiesThatDiffer},
	{"copy-enabled", Note, copiesStillEnabled},
	{"rule-misses-copy", Note, func(f *facts) (found []Finding) {
		for _, rule := range plan.RulesWithoutCopies(f.Cluster.State, f.Site) {
			found = append(found, finding(noRemedy, "%s", rule))
		}
		multiplied := groups(plan.MultipliedCapacities(f.Cluster.State, f.Site))
		return append(found, multiplied.each(func(warning string, hosts []string) []Finding {
			remedy := "give each of these hosts a capacity, which holds them to one sum: qconf -me " + hosts[0]
			return aboutHosts(hosts, remedy, "on %s, %s", warning)
		})...)
	}},
}}

// lacksCards reports whether the host has lost cards since its layout was made.
func lacksCards(o site.Offer) bool { return o.Trusted() && o.Cards < o.Layout.Cards }

func copiesThatDiffer(f *facts) []Finding {
	entries := groups{}
	for name, parent := range f.Site.Parents {
		for _, entry := range f.Queue(name) {
			isItsOwn := slices.Contains([]string{"qname", "hostlist", "complex_values"}, entry.Name)
			// Setup gives a copy both types where the host's other queues need that.
			isItsOwn = isItsOwn || entry == cluster.Entry{Name: "qtype", Value: "BATCH INTERACTIVE"}
			if value, found := f.Queue(parent).Lookup(entry.Name); found && !isItsOwn && value != entry.Value {
				entries.add(name, entry.Name)
			}
		}
	}
	return entries.each(func(name string, differing []string) []Finding {
		return about(differing, "qconf -mq "+name,
			"%[2]s differs from %[3]s, of which it is a copy, in %[1]s", name, f.Site.Parents[name])
	})
}

func copiesStillEnabled(f *facts) []Finding {
	disabled := map[string]bool{}
	for _, instance := range f.QueueInstances() {
		disabled[instance.Name] = strings.Contains(instance.State, "d")
	}
	copies := f.instancesWhere(func(i qstat.QueueInstance) bool {
		return disabled[f.Site.Parents[i.Queue]+"@"+i.Host] && !disabled[i.Name]
	})
	return aboutHosts(copies, "qmod -d "+list(copies),
		"the copies %s take jobs although the queue that they are copies of is disabled there")
}
