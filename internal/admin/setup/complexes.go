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
		var state cluster.State
		if state.Complexes, err = r.Cluster.Complexes(ctx); err != nil {
			return p, err
		}
		if want.Devices == 0 {
			if state.Hosts, err = r.Cluster.AllHosts(ctx); err != nil {
				return p, err
			}
		}
		_, err = p.addComplexes(state.Complexes, want.Definitions(site.Site{}.Offers(state.Hosts)), want.Force)
		return p, err
	})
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
		p.load(strings.Join(parts, "; "), "-Mc", "complexes", change.Result.String())
	}
}
