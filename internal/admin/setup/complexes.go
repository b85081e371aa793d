package setup

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"gpusensor/complexgen"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/text"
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

// InstallComplexes defines the sensor's complexes.
func (r Runner) InstallComplexes(ctx context.Context, want Complexes) error {
	return r.carryOut(ctx, func(ctx context.Context) (p plan, err error) {
		complexes, err := r.Cluster.Complexes(ctx)
		if err != nil {
			return p, err
		}
		var hosts []cluster.Host
		if want.Devices == 0 {
			if hosts, err = r.Cluster.AllHosts(ctx); err != nil {
				return p, err
			}
		}
		if p.record, err = loadRecord(r.commonDir(), wasSetUp(complexes)); err != nil {
			return p, err
		}
		_, err = p.addComplexes(complexes, want.Definitions(site.Site{}.Offers(hosts)), want.Force)
		return p, err
	})
}

// planComplexes defines the sensor's complexes, and the counts that are new.
func (u *run) planComplexes(p *plan) (err error) {
	var wanted []qconf.Complex
	for _, count := range u.site.WithComplexes(u.State.Complexes).Counts {
		if !count.Exists() {
			wanted = append(wanted, u.definitionOf(count))
		}
	}
	wanted = append(wanted, poolDefinitions(u.site)...)
	if u.State.Complexes, err = p.addComplexes(u.State.Complexes, append(wanted, u.Definitions(u.offers)...), u.Force); err != nil {
		return err
	}
	u.planChargingPerSlot(p)
	u.site = u.site.WithComplexes(u.State.Complexes)
	return nil
}

// definitionOf returns the complex for a count that setup adds.
func (u *run) definitionOf(count site.Count) qconf.Complex {
	row := countDefinition(count.Name, site.PerJob)
	switch {
	case count.Share: // FORCED keeps other jobs out of a shared card's queue
		row.Type, row.Requestable = "MEMORY", "FORCED"
	case count.IsWhole() || u.newCountPer() == site.PerHost:
		row = countDefinition(count.Name, u.newCountPer())
	}
	return row
}

// newCountPer returns how a count that setup adds is charged. Once on each host serves every
// kind of job. Where the flavour lacks that, a policy can make a per-slot count do the same.
func (u *run) newCountPer() site.Per {
	switch {
	case u.Flavour.HasPerHostConsumables():
		return site.PerHost
	case u.Policy != nil && u.Policy.GPUsPer == site.PerHost:
		return site.PerSlot
	}
	return site.PerJob
}

// planChargingPerSlot changes a count that is charged for each job into one that a policy with
// "gpus_per: host" can work with, if setup added it or is forced to.
func (u *run) planChargingPerSlot(p *plan) {
	for _, count := range u.site.WithComplexes(u.State.Complexes).OfWholeCards().Counts {
		mayChange := u.Force || u.record.added(Address{Kind: complexKind, Object: count.Name})
		if u.Policy == nil || u.Policy.GPUsPer != site.PerHost || count.Per != site.PerJob || count.Boolean || !mayChange {
			continue
		}
		changed := count.Definition
		changed.Consumable = countDefinition(count.Name, u.newCountPer()).Consumable
		u.State.Complexes, _ = p.addComplexes(u.State.Complexes, []qconf.Complex{changed}, true)
		p.caution("parallel jobs that are submitted already are then charged %s for each %s", count.Name, u.newCountPer())
	}
}

// Definitions returns the complexes that the hosts need.
func (c Complexes) Definitions(offers site.Offers) []qconf.Complex {
	mostReported := min(offers.MostCards(), source.MaxGPUs)
	return complexgen.Definitions(cmp.Or(c.Devices, max(LeastDevices, mostReported)), c.Attributes)
}

// addComplexes returns the list as it will be.
func (p *plan) addComplexes(present qconf.ComplexList, wanted []qconf.Complex, force bool) (qconf.ComplexList, error) {
	change, err := complexgen.Install(present, wanted, force)
	if err != nil {
		return present, err
	}
	for _, d := range change.Kept {
		p.note("%s is %s here, but should be %s; --force replaces it", d.Present.Name, meaning(d.Present), meaning(d.Wanted))
	}
	for _, clash := range change.Clashes {
		p.note("%s cannot be added: it is the shortcut of %s; change that with qconf -mc", clash.Name, clash.Owner)
	}
	p.changeComplexes(change)
	return change.Result, nil
}

func meaning(c qconf.Complex) string {
	return fmt.Sprintf("\"%s %s %s %s\"", c.Type, c.Relation, c.Requestable, c.Consumable)
}

func (p *plan) changeComplexes(change complexgen.Plan) {
	var replaced, parts []string
	for _, d := range change.Replaced {
		replaced = append(replaced, d.Present.Name)
	}
	describe := func(verb string, names []string) {
		if len(names) > 0 {
			parts = append(parts, verb+" the complexes "+text.Some(names))
		}
	}
	describe("add", change.Added)
	describe("replace", replaced)
	if change.Changes() {
		p.change(strings.Join(parts, "; "), changesOfComplexes(change)...)
	}
}

func changesOfComplexes(planned complexgen.Plan) (changes []Change) {
	for _, name := range planned.Added {
		row, _ := planned.Result.Find(name)
		changes = append(changes, Change{Address{Kind: complexKind, Object: name}, "", row.String()})
	}
	for _, d := range planned.Replaced {
		changes = append(changes, Change{Address{Kind: complexKind, Object: d.Present.Name}, d.Present.String(), d.Wanted.String()})
	}
	return changes
}
