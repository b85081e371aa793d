package plan

import (
	"maps"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

const complexValues = "complex_values"

// QueueValues has complex_values for the instances on one host, by their queues.
type QueueValues map[string]cluster.Object

// instanceValues returns what a host's layout needs in the complex_values of each of its queues.
func instanceValues(s site.Site, o site.Offer, host cluster.Host) QueueValues {
	if o.Layout.Queues() == nil && o.Layout.ClosedToMIG == nil {
		return nil
	}
	wanted, main := QueueValues{}, s.Main()
	// Where only some queues have a FORCED count, a value in another would shut its jobs out.
	closed := func(own cluster.Object) cluster.Object {
		isOpen := main.Queues == nil || o.OnHost(main.Name).Set || own.Get(main.Name) != ""
		if main.Name == "" || !isOpen || main.IsRSMAP() || main.Boolean || main.IsForced() && own == nil {
			return nil
		}
		return cluster.Object{{Name: main.Name, Value: "0"}}
	}
	for _, instance := range host.Instances {
		if o.Layout.Models != nil && s.Parents[instance.Queue] == "" {
			wanted[instance.Queue] = closed(instance.Values())
		}
	}
	for _, model := range o.Layout.Models {
		capacity := cluster.Object{{Name: main.Name, Value: strconv.Itoa(model.Cards)}}
		wanted[model.Queue] = append(capacity, model.Kind.Values()...)
	}
	for _, card := range o.Layout.Shares {
		values := closed(nil).With(site.ShareCount.Name, strconv.FormatUint(card.Bytes>>20, 10)+"M")
		if o.Layout.Models != nil && card.Card < len(o.Kinds) {
			values = append(values, o.Kinds[card.Card].Values()...)
		}
		wanted[card.Queue] = values
	}
	for _, queue := range o.Layout.ClosedToMIG {
		for _, profile := range slices.Sorted(maps.Keys(o.Layout.Instances)) {
			if count, _ := s.Count(site.ProfileCount(profile).Name); !count.IsRSMAP() && !count.IsForced() {
				wanted[queue] = wanted[queue].With(count.Name, "0")
			}
		}
	}
	return wanted
}

// instanceSettings give the instances of the site's own queues the wanted values, which are by
// host and queue, and take back those that setup gave them and that are no longer wanted.
// They leave alone the hosts that wanted lacks.
func (s *State) instanceSettings(wanted map[string]QueueValues) (settings Settings) {
	for _, instance := range s.ownInstances() {
		ofHost, isConcerned := wanted[instance.Host]
		if !isConcerned {
			continue
		}
		for _, value := range instance.Values() {
			where := Address{InstanceKind, instance.Name(), value.Name}
			settings.set(where, s.Record.originalOr(where, value.Value, value.Value))
		}
		settings.setEach(InstanceKind, instance.Name(), ofHost[instance.Queue])
	}
	return settings
}

// ownInstances returns those of the site's own queues, and one for each host that has left such a
// queue and still has an override of setup's.
func (s *State) ownInstances() []cluster.Instance {
	instances := slices.DeleteFunc(slices.Clone(s.Instances), func(i cluster.Instance) bool {
		return s.isCopy(i.Queue)
	})
	for _, queue := range s.Queues {
		_, overrides := cluster.Overrides(queue.Get(complexValues))
		for _, override := range overrides {
			left := cluster.Instance{Queue: queue.Get("qname"), Host: override.Name}
			left.Object = left.With(complexValues, override.Value)
			isThere := func(i cluster.Instance) bool { return i.Queue == left.Queue && i.Host == left.Host }
			wasAdded := s.Record.added(Address{Kind: InstanceKind, Object: left.Name()})
			if wasAdded && !slices.ContainsFunc(instances, isThere) {
				instances = append(instances, left)
			}
		}
	}
	return instances
}

func (s *State) instancesByName() map[string]cluster.Instance {
	byName := map[string]cluster.Instance{}
	for _, instance := range s.ownInstances() {
		byName[instance.Name()] = instance
	}
	return byName
}
