package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/complexgen"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/sys/list"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// LeastDevices is the number of GPUs that complexes are defined for when no host has more.
const LeastDevices = 8

// Complexes says which complexes to define.
type Complexes struct {
	// Devices is the number of GPUs; 0 for the most that any host reports.
	Devices    int
	Attributes sensor.Options
	// Force replaces what the site has set differently.
	Force bool
}

// Definitions returns the complexes that the hosts need.
func (c Complexes) Definitions(offers site.Offers) []qconf.Complex {
	return complexgen.Definitions(c.devices(offers), c.Attributes)
}

func (c Complexes) devices(offers site.Offers) int {
	return cmp.Or(c.Devices, max(LeastDevices, min(offers.MostCards(), source.MaxGPUs)))
}

// orderDefinitions returns the complexes in which drain and resume leave their orders.
func (c Complexes) orderDefinitions(offers site.Offers) []qconf.Complex {
	return list.Map(attribute.OrderNames(c.devices(offers)), func(name string) qconf.Complex {
		return qconf.Complex{
			Name: name, Shortcut: name, Type: "RESTRING", Relation: "==", Requestable: "NO", Consumable: "NO",
			Default: "NONE", Urgency: "0",
		}
	})
}

// WantComplexes returns only the sensor's complexes.
func WantComplexes(c Complexes, state State) (Wanted, error) {
	var n notes
	settings, _, err := install(state.Complexes, c.Definitions(site.Site{}.Offers(state.Hosts)), c.Force, &n)
	return Wanted{Settings: settings, Notes: n.all()}, err
}

// install returns the settings for the wanted complexes, and the list as it will be.
func install(
	present qconf.ComplexList, wanted []qconf.Complex, force bool, n *notes,
) (Settings, qconf.ComplexList, error) {
	planned, err := complexgen.Install(present, wanted, force)
	for _, d := range planned.Kept {
		n.add("%s is %s here, but should be %s; --force replaces it",
			d.Present.Name, meaning(d.Present), meaning(d.Wanted))
	}
	for _, clash := range planned.Clashes {
		n.add("%s cannot be added: it is the shortcut of %s; change that with qconf -mc", clash.Name, clash.Owner)
	}
	names := planned.Added
	for _, d := range planned.Replaced {
		names = append(names, d.Wanted.Name)
	}
	var settings Settings
	for _, name := range names {
		row, _ := planned.Result.Find(name)
		settings.set(Address{Kind: ComplexKind, Object: name}, row.String())
	}
	return settings, planned.Result, err
}

func meaning(c qconf.Complex) string {
	return fmt.Sprintf("\"%s %s %s %s\"", c.Type, c.Relation, c.Requestable, c.Consumable)
}

// complexes returns the settings for the sensor's and for the counts that are new, and the list as it will be.
func (v *view) complexes() (Settings, qconf.ComplexList, error) {
	var wanted []qconf.Complex
	counts := v.site.WithComplexes(v.Complexes).Counts
	for _, count := range counts {
		if !count.Exists() {
			wanted = append(wanted, v.definitionOf(count))
		}
	}
	wanted = slices.Concat(wanted, poolDefinitions(v.site), v.heldDefinitions(), v.spreadDefinitions(),
		v.goal.Definitions(v.offers), v.preferred.definitions(), v.urgencyDefinitions(),
		v.goal.orderDefinitions(v.offers))
	settings, list, err := install(v.Complexes, wanted, v.goal.Force, v.notes)
	for _, count := range counts {
		row := count.Definition
		if v.Flavour.MisreadsNoDefault() && count.IsRSMAP() && strings.EqualFold(row.Default, "NONE") {
			var zero Settings
			row.Default = "0"
			zero.set(Address{Kind: ComplexKind, Object: row.Name}, row.String())
			zero.note("the default of %s becomes 0, which means the same; with NONE, a quota on it can stop jobs without GPUs",
				row.Name)
			settings = append(settings, zero...)
		}
		if err != nil || !v.mustChargeOtherwise(count) {
			continue
		}
		changed, per := count.Definition, v.newCountPer()
		changed.Consumable = countDefinition(count.Name, per).Consumable
		var replaced Settings
		replaced, list, err = install(list, []qconf.Complex{changed}, true, v.notes)
		replaced.caution("parallel jobs that are submitted already are then charged %s for each %s", count.Name, per)
		settings = append(settings, replaced...)
	}
	return settings, list, err
}

// mustChargeOtherwise reports whether a policy with "gpus_per: host" cannot work with a count that
// is charged for each job, and setup has added the count or is forced to change it.
func (v *view) mustChargeOtherwise(count site.Count) bool {
	mayChange := v.goal.Force || v.Record.added(Address{Kind: ComplexKind, Object: count.Name})
	return mayChange && v.wantsGPUsPerHost() && count.IsWhole() && count.Per == site.PerJob && !count.Boolean
}

func (v *view) wantsGPUsPerHost() bool {
	return v.goal.Policy != nil && v.goal.Policy.GPUsPer == site.PerHost
}

// newCountPer returns how a count that setup adds is charged. Once on each host serves every
// kind of job. Where the flavour lacks that, a policy can make a per-slot count do the same.
func (v *view) newCountPer() site.Per {
	switch {
	case v.Flavour.HasPerHostConsumables():
		return site.PerHost
	case v.wantsGPUsPerHost():
		return site.PerSlot
	}
	return site.PerJob
}

// definitionOf returns the complex for a count that setup adds.
func (v *view) definitionOf(count site.Count) qconf.Complex {
	row := countDefinition(count.Name, site.PerJob)
	switch {
	case count.Share: // FORCED keeps other jobs out of a shared card's queue
		row.Type, row.Requestable = "MEMORY", "FORCED"
	case count.IsWhole() || v.newCountPer() == site.PerHost:
		row = countDefinition(count.Name, v.newCountPer())
	}
	return row
}

func countDefinition(name string, per site.Per) qconf.Complex {
	count := numberDefinition(name)
	switch per {
	case site.PerHost:
		count.Consumable = "HOST"
	case site.PerSlot:
		count.Type, count.Consumable = "DOUBLE", "YES" // for the fractions that the policy works out
	default:
		count.Consumable = "JOB"
	}
	return count
}

// numberDefinition returns a complex of which a job can ask for at least so many.
func numberDefinition(name string) qconf.Complex {
	return qconf.Complex{
		Name: name, Shortcut: name, Type: "INT", Relation: "<=",
		Requestable: "YES", Consumable: "NO", Default: "0", Urgency: "0",
	}
}
