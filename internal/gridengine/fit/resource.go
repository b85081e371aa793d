package fit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// Resource is one thing that a job needs: an item of its -l, a consumable's default, or a slot.
type Resource struct {
	qstat.Demand
	Amount float64
	// Implicit says that the job has not asked for it, so that a host without it will do.
	Implicit bool
	// Count is zero unless it is for GPUs.
	Count site.Count
	// holdings are nil until they are first needed.
	holdings map[place][]Holding
}

// demandsOf leaves out the items for a scope, and so may find room where the scheduler does not.
func resourcesOf(s site.Site, submission qstat.Submission, withDefaults []qstat.Item) (resources []*Resource) {
	add := func(d qstat.Demand, implicit bool) {
		isKnown := slices.ContainsFunc(resources, func(other *Resource) bool { return other.Name == d.Name })
		count, _ := s.Count(d.Name)
		amount, _ := qstat.Amount(d.Value)
		if implicit {
			d.Per = cmp.Or(count.Per, site.PerSlot)
		} else if d.Type == qstat.Boolean && d.Per == site.PerSlot {
			d.Per = site.PerHost
		}
		if d.Scope == site.AllTasks && !isKnown && (d.Per == "" || amount > 0) {
			resources = append(resources, &Resource{Demand: d, Amount: amount, Implicit: implicit, Count: count})
		}
	}
	for _, d := range submission.Demands {
		add(d, false)
	}
	for _, item := range withDefaults {
		if !slices.ContainsFunc(submission.Demands, func(d qstat.Demand) bool { return d.Name == item.Name }) {
			add(qstat.Demand{Item: item, Type: typeOfDefault(item.Value)}, true)
		}
	}
	add(qstat.Demand{Item: qstat.Item{Name: site.Slots.Name, Value: "1"}, Type: qstat.Integer}, true)
	return resources
}

func typeOfDefault(value string) qstat.Type {
	if strings.ContainsAny(value, "kmgtKMGT") {
		return qstat.Memory
	}
	return qstat.Double
}

// IsConsumable reports whether the job takes it, and is not only compared with it.
func (d *Resource) IsConsumable() bool { return d.Per != "" }

// IsGPUs reports whether it is one of the site's counts.
func (d *Resource) IsGPUs() bool { return d.Count.Name != "" && d.IsConsumable() }

// IsSlots reports whether it is the slots.
func (d *Resource) IsSlots() bool { return d.Name == site.Slots.Name }

// TotalOf returns, for a load value that is free memory, the value that it cannot exceed; else "".
func TotalOf(name string) string {
	if card, found := strings.CutSuffix(name, attribute.CardFree.Name); found && attribute.IsOurs(name) {
		return card + attribute.CardTotal.Name
	} else if slices.Contains([]string{"mem_free", "virtual_free", "swap_free"}, name) {
		return strings.TrimSuffix(name, "free") + "total"
	}
	return ""
}

// Relation returns how a request is compared with a value; "" if only qconf could tell.
func (d *Resource) Relation() string {
	for _, row := range attribute.OfHost {
		if row.Name == d.Name {
			return row.Relation
		}
	}
	for _, row := range slices.Concat(attribute.Classic, attribute.Live) {
		if attribute.IsOurs(d.Name) && strings.HasSuffix(d.Name, "."+row.Name) {
			return row.Relation
		}
	}
	switch {
	case strings.HasSuffix(d.Name, "_used"), strings.Contains(d.Name, "load_"):
		return ">="
	case d.Type == qstat.Time, d.Type == qstat.Memory:
		return "<="
	case d.Type.IsAmount(), d.Name == "hostname":
		return ""
	}
	return "=="
}

// meets reports whether a value satisfies the resource under a relation.
func (d *Resource) meets(relation string, value qstat.Value) bool {
	amount := value.Amount
	switch {
	case !d.Type.IsAmount() && d.Type != qstat.Boolean:
		return syntax.MatchFold(d.Value, value.Text)
	case relation == "<=":
		return d.Amount <= amount*(1+printedTo(d.Type))
	case relation == ">=":
		return d.Amount >= amount
	}
	return d.Amount == amount
}

// printedTo is the share by which a value may be off because qhost has rounded it.
func printedTo(t qstat.Type) float64 {
	if t == qstat.Memory {
		return 1e-5
	}
	return 1e-9
}

// Varies reports whether the load value of this name can change by itself.
func (d *Resource) Varies() bool {
	if attribute.IsOurs(d.Name) {
		return slices.ContainsFunc(attribute.Live, func(row attribute.Row[gpu.Device]) bool { return strings.HasSuffix(d.Name, "."+row.Name) }) ||
			slices.Contains([]string{attribute.Healthy.Name, attribute.Unusable.Name, attribute.Drained.Name, attribute.Error.Name}, d.Name)
	}
	return (d.Type.IsAmount() || d.Type == qstat.Boolean) && !strings.HasSuffix(d.Name, "_total") && d.Name != "num_proc"
}

// Spell writes an amount as it can be requested. It rounds down.
func (d *Resource) Spell(amount float64) string {
	switch {
	case math.IsInf(amount, 1):
		return "infinity"
	case amount <= 0:
		return "0"
	case d.Type == qstat.Time:
		return fmt.Sprintf("%d:%02d:%02d", int(amount)/3600, int(amount)/60%60, int(amount)%60)
	case d.Type == qstat.Memory:
		unit := math.Pow(1024, math.Floor(math.Log2(amount)/10)) / 100
		return syntax.Size(math.Floor(amount/unit+1e-6) * unit)
	}
	return strconv.FormatFloat(math.Round(amount*1e4)/1e4, 'f', -1, 64)
}
