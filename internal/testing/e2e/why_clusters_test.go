package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// drawnCell is a cell of three nodes with a site's own rules.
type drawnCell struct {
	whyCell
	// cards has the number of each node's, and inAllQueue that of the whole ones which all.q hands out.
	cards, inAllQueue []int
	// lacks has the starts of the requests for which no complex exists.
	lacks []string
}

// sitesRules returns a script that adds a short queue, a closed one, a run time limit and two consumables.
func sitesRules(shortOn string, scratchGiB ...int) string {
	script := "qconf -au root staff; " +
		addComplexes("scratch scratch MEMORY <= YES YES 0 0", "licence licence INT <= YES JOB 0 0") +
		copyOfAllQueue("short.q", "hostlist", shortOn, "h_rt", "1:0:0", "slots", "4", "pe_list", "smp", "seq_no", "1") +
		copyOfAllQueue("staff.q", "hostlist", "node01", "user_lists", "staff") +
		"qconf -mattr queue h_rt 24:0:0 $(qconf -sql | grep ^all); " +
		"qconf -mattr exechost complex_values licence=2 global; "
	for i, size := range scratchGiB {
		script += fmt.Sprintf("qconf -mattr exechost complex_values scratch=%dG node%02d; ", size, i+1)
	}
	return script + "echo ': >ran.$JOB_ID' >mark; "
}

// withSitesRules has everyKindOfUnit.
func withSitesRules(t *testing.T) drawnCell {
	c := everyKindOfUnit(t)
	c.Master.Run(sitesRules("node01", 64, 64, 32))
	return drawnCell{c, []int{4, 6, 6}, []int{4, 4, 4}, nil}
}

// drawCell draws the cards of each node, how they are counted and handed out, and the sizes of all the rest.
func drawCell(t *testing.T, random *rand.Rand) drawnCell {
	c := testcell.Start(t, program, 3)
	drawn := drawnCell{lacks: []string{"mig.", "gpu_mem"}}
	setup := "gpusensor setup --by-model --queue all.q --count gpu"
	for i, node := range c.Nodes {
		if i > 0 && random.IntN(8) == 0 {
			drawn.cards, drawn.inAllQueue = append(drawn.cards, 0), append(drawn.inAllQueue, 0)
			continue
		}
		models := []testdriver.Model{testdriver.A100, testdriver.H100, testdriver.L40S, testdriver.T4}
		random.Shuffle(len(models), func(a, b int) { models[a], models[b] = models[b], models[a] })
		whole := 1 + random.IntN(5)
		cards := slices.Repeat(models[:1], whole)
		if random.IntN(3) == 0 {
			cards = append(cards, slices.Repeat(models[1:2], random.IntN(whole))...)
		}
		if random.IntN(3) == 0 {
			setup += fmt.Sprintf(" --share %s:%d", node.Name, len(cards))
			cards, drawn.lacks = append(cards, models[0]), without(drawn.lacks, "gpu_mem")
		}
		if models[0].MiB > 80000 && random.IntN(2) == 0 {
			fit(node, append(cards, models[0])...)
			node.GPUs.Partition(len(cards), slices.Concat(slices.Repeat([]string{"1g.10gb"}, 1+random.IntN(3)),
				[]string{"3g.40gb"})...)
			node.EnableMIG()
			drawn.lacks = without(drawn.lacks, "mig.")
		} else {
			fit(node, cards...)
		}
		drawn.cards, drawn.inAllQueue = append(drawn.cards, int(node.GPUs.Count)), append(drawn.inAllQueue, whole)
	}
	scratch := func() int { return 32 * (1 + random.IntN(3)) }
	script := fmt.Sprintf("qconf -mattr queue slots %d all.q; ", 9+random.IntN(8)) +
		"qconf -mattr pe allocation_rule '" + drawOne(random, "$round_robin", "$fill_up", "2") + "' mpi; " +
		addComplexes("gpu gpu INT <= YES "+drawOne(random, "JOB", "JOB", "YES")+" 0 0") +
		sitesRules(drawOne(random, "node01", "node02", "node01 node03"), scratch(), scratch(), scratch())
	setup += drawOne(random, "", "; gpusensor setup --policy=false") // whose JSV would refuse half of the requests
	c.Master.Run(script + setup)
	t.Log(c.Master.Run(`gpusensor status --cluster --cards
		gpusensor setup --export
		qconf -sc | grep '^gpu '
		qconf -sp mpi | grep rule`))
	drawn.whyCell = newWhyCell(t, c)
	return drawn
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}

// canAsk reports whether qsub knows the complexes of a request.
func (c drawnCell) canAsk(request string) bool {
	return !slices.ContainsFunc(c.lacks, func(name string) bool { return strings.Contains(request, name) })
}
