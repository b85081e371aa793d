// Package complexgen defines the complexes that the sensor's values need, and plans the
// changes that add them to a cell's complex list or remove them from it.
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
	// Added and Removed are names of complexes.
	Added, Removed []string
	// Replaced and Kept are the complexes that the cell defines differently. Result has the
	// wanted definition of the first, and the cell's of the second.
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

// Install plans to add the wanted complexes to present. A complex that is there with another
// type, relation, requestable or consumable is kept, unless force says to replace it. Even
// then its shortcut, urgency and extra columns stay, since they are the site's to choose.
//
// A conflict is not an error here, because the rest can still be added: see [Plan.Err].
func Install(present qconf.ComplexList, wanted []qconf.Complex, force bool) (Plan, error) {
	plan := Plan{Result: qconf.ComplexList{ExtraColumns: present.ExtraColumns, Rows: slices.Clone(present.Rows)}}
	rowIndex, shortcutOwner := map[string]int{}, map[string]string{}
	for i, row := range present.Rows {
		rowIndex[row.Name], shortcutOwner[row.Shortcut] = i, row.Name
	}
	for _, want := range wanted {
		i, defined := rowIndex[want.Name]
		switch {
		case defined && sameMeaning(present.Rows[i], want):
			continue
		case defined && force:
			have := present.Rows[i]
			want.Shortcut, want.Urgency, want.Extra = have.Shortcut, have.Urgency, have.Extra
			plan.Result.Rows[i] = want
			plan.Replaced = append(plan.Replaced, Difference{have, want})
		case defined:
			plan.Kept = append(plan.Kept, Difference{present.Rows[i], want})
		case shortcutOwner[want.Name] != "":
			plan.Clashes = append(plan.Clashes, Clash{want.Name, shortcutOwner[want.Name]})
		default:
			var err error
			if want.Extra, err = extraValues(present); err != nil {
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

// extraValues returns a new row's values for the list's extra columns. For a column that it
// does not know, it copies the value of mem_free, which is a plain load value too.
func extraValues(list qconf.ComplexList) ([]string, error) {
	defaults := map[string]string{"aapre": "NO", "affinity": "0.000000", "do_report": "YES", "is_static": "NO"}
	values := make([]string, len(list.ExtraColumns))
	for i, column := range list.ExtraColumns {
		if values[i] = defaults[column]; values[i] != "" {
			continue
		}
		memFree, ok := list.Find("mem_free")
		if !ok || i >= len(memFree.Extra) {
			return nil, hint.With(fmt.Errorf("cannot tell what belongs in the column %q of qconf -sc", column),
				"add the output of gpusensor complexes with qconf -mc")
		}
		values[i] = memFree.Extra[i]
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
		if ours[withIndexZero(row.Name)] || slices.Contains(also, row.Name) {
			plan.Removed = append(plan.Removed, row.Name)
		} else {
			plan.Result.Rows = append(plan.Result.Rows, row)
		}
	}
	return plan
}

// withIndexZero turns cuda.7.name into cuda.0.name.
func withIndexZero(name string) string {
	parts := strings.Split(name, ".")
	if len(parts) == 3 {
		if n, err := strconv.Atoi(parts[1]); err == nil && n >= 0 && strconv.Itoa(n) == parts[1] {
			parts[1] = "0"
		}
	}
	return strings.Join(parts, ".")
}
