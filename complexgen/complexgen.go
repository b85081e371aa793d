// Package complexgen defines the complexes that the sensor's values need, and works out
// how a cell's complex list must change to have them or to be rid of them.
package complexgen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/hint"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// Definitions returns a complex for each attribute of a host with that many GPUs.
func Definitions(devices int, options sensor.Options) []qconf.Complex {
	var rows []qconf.Complex
	for _, a := range sensor.Attributes(devices, options) {
		row := qconf.Complex{Name: a.Name, Shortcut: a.Name, Type: a.Type, Relation: a.Relation,
			Requestable: "YES", Consumable: "NO", Default: "0", Urgency: "0"}
		if strings.HasSuffix(a.Type, "STRING") {
			row.Default = "NONE"
		}
		rows = append(rows, row)
	}
	return rows
}

// Plan is a change to a complex list.
type Plan struct {
	// Result is the whole list to give to "qconf -Mc".
	Result qconf.ComplexList
	// Added and Removed name complexes.
	Added, Removed []string
	// Replaced and Kept are the complexes that the cell defines differently.
	Replaced, Kept []Difference
	// Clashes are the complexes that cannot be added.
	Clashes []Clash
}

// Difference pairs a cell's definition with the wanted one.
type Difference struct{ Present, Wanted qconf.Complex }

// Clash says that Name is already the shortcut of the complex Owner.
type Clash struct{ Name, Owner string }

// Changes reports whether Result differs from the present list.
func (p Plan) Changes() bool { return len(p.Added)+len(p.Removed)+len(p.Replaced) > 0 }

// Install plans to add the wanted complexes to present. One whose type, relation or use
// differs is kept, or with force replaced. Its shortcut, urgency and extra columns are the
// site's to choose, and always stay.
func Install(present qconf.ComplexList, wanted []qconf.Complex, force bool) (Plan, error) {
	plan := Plan{Result: qconf.ComplexList{ExtraColumns: present.ExtraColumns, Rows: slices.Clone(present.Rows)}}
	byName, byShortcut := map[string]int{}, map[string]string{}
	for i, row := range present.Rows {
		byName[row.Name], byShortcut[row.Shortcut] = i, row.Name
	}
	for _, want := range wanted {
		i, defined := byName[want.Name]
		switch {
		case defined && sameMeaning(present.Rows[i], want):
		case defined && force:
			have := present.Rows[i]
			want.Shortcut, want.Urgency, want.Extra = have.Shortcut, have.Urgency, have.Extra
			plan.Result.Rows[i] = want
			plan.Replaced = append(plan.Replaced, Difference{have, want})
		case defined:
			plan.Kept = append(plan.Kept, Difference{present.Rows[i], want})
		case byShortcut[want.Name] != "":
			plan.Clashes = append(plan.Clashes, Clash{want.Name, byShortcut[want.Name]})
		default:
			var err error
			if want.Extra, err = extraColumns(present); err != nil {
				return Plan{}, err
			}
			plan.Result.Rows = append(plan.Result.Rows, want)
			plan.Added = append(plan.Added, want.Name)
		}
	}
	return plan, nil
}

func sameMeaning(a, b qconf.Complex) bool {
	return a.Type == b.Type && a.Relation == b.Relation && a.Requestable == b.Requestable && a.Consumable == b.Consumable
}

// extraColumns gives a new row the neutral value in each column that a flavour adds. For a
// column that is unknown here, that of the built-in load value mem_free serves.
func extraColumns(list qconf.ComplexList) ([]string, error) {
	neutral := map[string]string{"aapre": "NO", "affinity": "0.000000", "do_report": "YES", "is_static": "NO"}
	values := make([]string, len(list.ExtraColumns))
	for i, column := range list.ExtraColumns {
		if values[i] = neutral[column]; values[i] != "" {
			continue
		}
		model, ok := list.Find("mem_free")
		if !ok || i >= len(model.Extra) {
			return nil, hint.With(fmt.Errorf("cannot tell what belongs in the column %q of qconf -sc", column),
				"add the output of gpusensor complexes with qconf -mc")
		}
		values[i] = model.Extra[i]
	}
	return values, nil
}

// Remove plans to take out the sensor's complexes, for any number of GPUs, and those
// named in also.
func Remove(present qconf.ComplexList, also ...string) Plan {
	ours := map[string]bool{}
	for _, a := range sensor.Attributes(1, sensor.Options{}) {
		ours[a.Name] = true
	}
	plan := Plan{Result: qconf.ComplexList{ExtraColumns: present.ExtraColumns}}
	for _, row := range present.Rows {
		if ours[asFirstDevice(row.Name)] || slices.Contains(also, row.Name) {
			plan.Removed = append(plan.Removed, row.Name)
		} else {
			plan.Result.Rows = append(plan.Result.Rows, row)
		}
	}
	return plan
}

// asFirstDevice turns cuda.7.name into cuda.0.name.
func asFirstDevice(name string) string {
	parts := strings.Split(name, ".")
	if len(parts) == 3 {
		if n, err := strconv.Atoi(parts[1]); err == nil && n >= 0 && strconv.Itoa(n) == parts[1] {
			parts[1] = "0"
		}
	}
	return strings.Join(parts, ".")
}
