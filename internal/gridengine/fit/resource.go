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
	qstat.Item
	Amount float64
	// Implicit says that the job has not asked for it, so that a host without it will do.
	Implicit bool
	// Count is zero unless it is for GPUs.
	Count site.Count
}

// resourcesOf leaves out the items for a scope, and so may find room where the scheduler does not.
func resourcesOf(s site.Site, submission qstat.Submission, withDefaults []qstat.Item) (resources []*Resource) {
	hostPart, _ := qstat.Amount(qstat.Row{Items: submission.Items}.Requested(attribute.WholeHost))
	exclusive := site.MayTakeHosts(hostPart)
	add := func(r qstat.Item, implicit bool) {
		isKnown := slices.ContainsFunc(resources, func(other *Resource) bool { return other.Name == r.Name })
		count, _ := s.Count(r.Name)
		amount, _ := qstat.Amount(r.Value)
		switch {
		case implicit:
			r.Per = cmp.Or(r.Per, count.Per, site.PerSlot)
		case r.Type == qstat.Boolean && r.Per == site.PerSlot:
			r.Per = site.PerHost
		case count.Name != "":
			count.Per = r.Per // which is qmaster's word, and newer than the site file
			r.Per = count.PerWhen(exclusive)
		case exclusive && r.Name == attribute.Usable.Name:
			return // it only stands in for the count on the other hosts
		}
		if r.Scope == site.AllTasks && !isKnown && (r.Per == "" || amount > 0) && r.Name != attribute.Urgency {
			resources = append(resources, &Resource{Item: r, Amount: amount, Implicit: implicit, Count: count})
		}
	}
	for _, r := range submission.Items {
		add(r, false)
	}
	for _, item := range withDefaults {
		if !submission.Requests(item.Name) && item.Name != attribute.WholeHost { // which the slots tell of
			item.Type = typeOfDefault(item.Value)
			add(item, true)
		}
	}
	add(qstat.Item{Name: site.Slots.Name, Value: "1", Type: qstat.Integer}, true)
	return resources
}

func typeOfDefault(value string) qstat.Type {
	if strings.ContainsAny(value, "kmgtKMGT") {
		return qstat.Memory
	}
	return qstat.Double
}

// Demand returns what the job asks of a consumable.
func (r *Resource) Demand() site.Demand {
	return site.Demand{Per: r.Per, Master: r.Amount, Slave: r.Amount}
}

// IsConsumable reports whether the job takes it, and is not only compared with it.
func (r *Resource) IsConsumable() bool { return r.Per != "" }

// IsGPUs reports whether it is one of the site's counts.
func (r *Resource) IsGPUs() bool { return r.Count.Name != "" && r.IsConsumable() }

// IsSlots reports whether it is the slots.
func (r *Resource) IsSlots() bool { return r.Name == site.Slots.Name }

// Relation returns how a request is compared with a value; "" if only qconf could tell.
func (r *Resource) Relation() string {
	for _, row := range attribute.OfHost {
		if row.Name == r.Name {
			return row.Relation
		}
	}
	for _, row := range slices.Concat(attribute.Classic, attribute.Live) {
		if attribute.IsOurs(r.Name) && strings.HasSuffix(r.Name, "."+row.Name) {
			return row.Relation
		}
	}
	switch {
	case strings.HasSuffix(r.Name, "_used"), strings.Contains(r.Name, "load_"):
		return ">="
	case r.Type == qstat.Time, r.Type == qstat.Memory:
		return "<="
	case r.Type.IsAmount(), r.Name == "hostname":
		return ""
	}
	return "=="
}

// meets reports whether a value satisfies the resource under a relation.
func (r *Resource) meets(relation string, value qstat.Value) bool {
	amount := value.Amount
	switch {
	case !r.Type.IsAmount() && r.Type != qstat.Boolean:
		return syntax.MatchFold(r.Value, value.Text)
	case relation == "<=":
		return r.Amount <= amount*(1+printedTo(r.Type))
	case relation == ">=":
		return r.Amount >= amount
	}
	return r.Amount == amount
}

// printedTo is the share by which a value may be off because qhost has rounded it.
func printedTo(t qstat.Type) float64 {
	if t == qstat.Memory {
		return 1e-5
	}
	return 1e-9
}

// Varies reports whether the load value of this name can change by itself.
func (r *Resource) Varies() bool {
	if attribute.IsOurs(r.Name) {
		isLive := func(row attribute.Row[gpu.Device]) bool { return strings.HasSuffix(r.Name, "."+row.Name) }
		ofHealth := []string{attribute.Healthy.Name, attribute.Unusable.Name, attribute.Drained.Name, attribute.Error.Name}
		return slices.ContainsFunc(attribute.Live, isLive) || slices.Contains(ofHealth, r.Name)
	}
	isFixed := strings.HasSuffix(r.Name, "_total") || r.Name == "num_proc"
	return !isFixed && (r.Type.IsAmount() || r.Type == qstat.Boolean)
}

// Spell writes an amount as it can be requested. It rounds down.
func (r *Resource) Spell(amount float64) string {
	switch {
	case math.IsInf(amount, 1):
		return "infinity"
	case amount <= 0:
		return "0"
	case r.Type == qstat.Time:
		return fmt.Sprintf("%d:%02d:%02d", int(amount)/3600, int(amount)/60%60, int(amount)%60)
	case r.Type == qstat.Memory:
		unit := math.Pow(1024, math.Floor(math.Log2(amount)/10)) / 100
		return syntax.Size(math.Floor(amount/unit+1e-6) * unit)
	}
	return strconv.FormatFloat(math.Round(amount*1e4)/1e4, 'f', -1, 64)
}
