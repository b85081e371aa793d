package setup

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

const complexValues = "complex_values"

// InstanceValues returns what a host's layout needs in the complex_values of each of its queues.
func InstanceValues(s site.Site, o site.Offer, host cluster.Host) map[string]cluster.Object {
	if o.Layout.Queues() == nil && o.Layout.ClosedToMIG == nil {
		return nil
	}
	wanted, main := map[string]cluster.Object{}, s.Main()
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
		wanted[model.Queue] = append(cluster.Object{{Name: main.Name, Value: strconv.Itoa(model.Cards)}}, model.Kind.Values()...)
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

// planInstances gives the instances of the site's own queues the wanted values, which are by
// host and queue, and takes back those that setup gave them and that are no longer wanted.
// It leaves alone the hosts that wanted lacks.
func (s *state) planInstances(p *plan, wanted map[string]map[string]cluster.Object) {
	for _, queue := range s.Queues {
		name := queue.Get("qname")
		if s.isCopy(name) {
			continue
		}
		standard, overrides := cluster.Overrides(queue.Get(complexValues))
		var changes []Change
		var says []string
		for _, instance := range s.instancesWithValues(name, overrides) {
			ofHost, concerned := wanted[instance.Host]
			if !concerned {
				continue
			}
			values, changed := s.valuesFor(instance, ofHost[name])
			if slices.Equal(values, instance.Values()) {
				continue
			}
			says = append(says, cmp.Or(values.Assignments(), "NONE")+" on "+instance.Host)
			// An override takes the place of all of the queue's values. The record has those that it hid.
			target, whole := overrideFor(overrides, instance.Host), Address{Kind: instanceKind, Object: instance.Name()}
			if _, has := overrides.Lookup(target); !has {
				changed = append(changed, Change{whole, "", "[" + instance.Values().Assignments() + "]"})
			}
			overrides, changes = overrides.With(target, values.Assignments()), append(changes, changed...)
			if _, wasAdded := s.record.original(whole, "["+values.Assignments()+"]"); wasAdded {
				overrides = overrides.Without(target)
			}
		}
		if says != nil {
			edit := cluster.Object{{Name: complexValues, Value: cluster.WithOverrides(standard, overrides)}}
			if s.editQueue(p, "set the complex_values of "+name+" to "+text.Some(says), name, edit) {
				p.alsoRecord(changes...)
			}
		}
	}
}

// instancesWithValues returns a queue's instances, and one for each host that has left the
// queue and still has an override of setup's.
func (s *state) instancesWithValues(queue string, overrides cluster.Object) []cluster.Instance {
	instances := s.InstancesOf(queue)
	for _, override := range overrides {
		left := cluster.Instance{Queue: queue, Host: override.Name, Object: cluster.Object{{Name: complexValues, Value: override.Value}}}
		isThere := func(i cluster.Instance) bool { return i.Host == left.Host }
		if s.record.added(Address{Kind: instanceKind, Object: left.Name()}) && !slices.ContainsFunc(instances, isThere) {
			instances = append(instances, left)
		}
	}
	return instances
}

// valuesFor returns an instance's complex_values as they are to be. Only what is set is among the
// changes: the record must go on telling of a value until that has really been taken back.
func (s *state) valuesFor(instance cluster.Instance, wanted cluster.Object) (values cluster.Object, changes []Change) {
	values = instance.Values()
	for _, value := range instance.Values() {
		original, known := s.record.original(Address{instanceKind, instance.Name(), value.Name}, value.Value)
		switch {
		case !known || wanted.Get(value.Name) != "":
		case original == "":
			values = values.Without(value.Name)
		default:
			values = values.With(value.Name, original)
		}
	}
	for _, value := range wanted {
		if now := values.Get(value.Name); now != value.Value {
			values = values.With(value.Name, value.Value)
			changes = append(changes, Change{Address{instanceKind, instance.Name(), value.Name}, now, value.Value})
		}
	}
	return values, changes
}
