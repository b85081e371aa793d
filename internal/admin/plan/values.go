package plan

import (
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/qconf"
)

// valuesToPin returns the model, memory and capability that are missing or wrong in a host's
// complex_values. Only a report without errors counts, and only a complex of the right type.
func valuesToPin(offer site.Offer, complexes qconf.ComplexList) (values cluster.Object) {
	if !offer.Trusted() || offer.Layout.Models != nil {
		return nil
	}
	differing := offer.Reported.Without(offer.Stored).Values()
	for _, row := range attribute.Pinned {
		definition, _ := complexes.Find(row.Name)
		if value := differing.Get(row.Name); value != "" && definition.Type == row.Type {
			values = values.With(row.Name, value)
		}
	}
	return values
}

// isPinned reports whether a value that setup stores only describes the cards.
func isPinned(name string) bool {
	return attribute.IsPreference(name) || attribute.IsPinned(name)
}

// versionToPin returns the change of a host's stored cuda.version, which "qsub -w e" needs. The scheduler goes
// by the lesser of that and the load value, and by the stored one while the sensor is silent. A site's own stays.
func (v *view) versionToPin(o site.Offer, host cluster.Host) (values cluster.Object) {
	row := attribute.CUDAVersion
	definition, _ := v.Complexes.Find(row.Name)
	isAsInTable := definition.Type == row.Type && definition.Relation == row.Relation
	stored, reported := host.Values.Get(row.Name), ""
	if version, _ := syntax.Number(host.Load.Get(row.Name)); version > 0 && o.Cards > 0 && isAsInTable {
		reported = strconv.Itoa(int(version))
	}
	_, isOurs := v.Record.original(Address{HostKind, o.Host, row.Name}, stored)
	if o.Trusted() && (stored == "" || isOurs) && stored != reported {
		values = values.With(row.Name, reported)
	}
	return values
}

// hostValues returns the complex_values of those hosts to set up that pass.
func (v *view) hostValues(passes func(host string) bool) (settings Settings) {
	for i, o := range v.offers {
		if !v.covers(o.Host) || !passes(o.Host) || v.staysUncounted(o.Host) {
			continue
		}
		values := slices.Concat(valuesToPin(o, v.Complexes), v.versionToPin(o, v.Hosts[i]),
			v.capacities(o), v.valuesForCopies(o, v.Hosts[i]))
		settings.setEach(HostKind, o.Host, values)
		settings.setEach(HostKind, o.Host, v.preferred.changesOn(v.Hosts[i]))

		// A host is marked from the first change for its layout until the last one that takes that back.
		// A run that follows an interrupted one knows by it whose capacity to restore.
		switch mark := (Address{Kind: LayoutKind, Object: o.Host}); {
		case len(values) == 0:
		case !o.Layout.IsZero():
			settings.set(mark, layoutSet)
		case o.Trusted() && o.Cards > 0 && o.MIG == 0:
			settings.set(mark, "")
		}
	}
	return settings
}

// valuesForCopies returns the changes that a host needs for its copies of a queue. A model of its
// own would hide those of the queues, and each copy would add to its slots.
func (v *view) valuesForCopies(o site.Offer, host cluster.Host) (values cluster.Object) {
	for _, value := range host.Values {
		if o.Layout.Models != nil && isPinned(value.Name) {
			values = values.With(value.Name, "")
		}
	}
	slots := 0
	for _, instance := range host.Instances {
		if own, _ := strconv.Atoi(instance.Get(site.Slots.Name)); !v.isCopy(instance.Queue) {
			slots += own
		}
	}
	hasCopies := slices.ContainsFunc(o.Layout.Queues(), func(queue string) bool { return v.site.Parents[queue] != "" })
	now := host.Values.Get(site.Slots.Name)
	_, isOurs := v.Record.original(Address{HostKind, o.Host, site.Slots.Name}, now)
	switch {
	case hasCopies && (now == "" || isOurs && now != strconv.Itoa(slots)):
		values = values.With(site.Slots.Name, strconv.Itoa(slots))
	case !hasCopies && isOurs:
		values = values.With(site.Slots.Name, "")
	}
	return values
}
