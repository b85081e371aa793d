package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// cells returns the bar, then what is free, in use, unusable and stranded. request tells shares, which are in bytes.
func (c Counts) cells(request string) []string {
	cells := []string{bar(float64(c.InUse) / float64(max(c.Free+c.InUse+c.Unusable, 1)))}
	for _, n := range []int{c.Free, c.InUse, c.Unusable, c.Stranded} {
		if request == site.ShareCount.Name {
			cells = append(cells, syntax.Size(float64(n)))
		} else {
			cells = append(cells, strconv.Itoa(n))
		}
	}
	return cells
}

// Table returns a row for each pool of each host, then the totals.
func (c Cluster) Table(colored bool) string {
	if len(c.Hosts) == 0 {
		return "No host has GPUs; gpusensor doctor may tell why.\n" + c.waiting()
	}
	t := text.NewTable("HOST", "MODEL", "MEMORY", "TAKEN", "FREE", "IN USE", "UNUSABLE", "NOTE")
	t.Pattern = "MODEL"
	for _, h := range c.Hosts {
		for _, pool := range slices.Concat(h.wholeCards(), h.Instances, h.Shares) {
			memory, note := "-", h.Note
			if pool.MemoryBytes > 0 {
				memory = syntax.Size(float64(pool.MemoryBytes))
			}
			if h.Slow > 0 {
				note = cmp.Or(note, fmt.Sprint(h.Slow, " slow"))
			}
			if pool.Card != nil {
				note = cmp.Or(note, fmt.Sprint("GPU ", *pool.Card))
			}
			color := cmp.Or(colorIf(pool.Unusable > 0, text.Red), colorIf(pool.Stranded+h.Slow > 0, text.Yellow))
			what := []string{h.Host, cmp.Or(pool.Request, pool.Model, "-"), memory}
			figures := pool.cells(pool.Request)[:4]
			t.AddIn(colorIf(colored, color), slices.Concat(what, figures, []string{note})...)
		}
	}
	return t.String() + "\n" + c.table()
}

func (t Totals) waiting() string { return text.Count(t.WaitingJobs, "GPU job") + " waiting\n" }

func (t Totals) table() string {
	table := text.NewTable("MODEL", "HOSTS", "TAKEN", "FREE", "IN USE", "UNUSABLE", "STRANDED")
	table.Pattern = "MODEL"
	for _, total := range slices.Concat(t.Models, t.Instances, t.Shares) {
		what := []string{cmp.Or(total.Request, total.Model), strconv.Itoa(total.Hosts)}
		table.Add(append(what, total.cells(total.Request)...)...)
	}
	return table.String() + "\n" + t.waiting()
}
