package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"gpusensor/internal/admin/why"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// whyCell is a cell whose last node is a plain submit host.
type whyCell struct {
	*testcell.Cell
	t          testing.TB
	alice, bob *testcell.Host
}

func newWhyCell(t testing.TB, c *testcell.Cell) whyCell {
	login := c.Nodes[len(c.Nodes)-1]
	c.Master.Run("qconf -dh " + login.Name)
	c.Write("sleeper", "exec sleep 9999\n")
	return whyCell{c, t, login.As("alice"), login.As("bob")}
}

// everyKindOfUnit has 4 H100s on node01, 4 L40S and 2 T4s on node02, and on node03 4 whole A100s,
// one that is partitioned and one that is shared.
func everyKindOfUnit(t testing.TB) whyCell {
	c := testcell.Start(t, program, 3)
	l40s, t4 := testdriver.L40S, testdriver.T4
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	fit(c.Nodes[1], l40s, l40s, l40s, l40s, t4, t4)
	c.Nodes[2].GPUs.Fill(6, testdriver.A100)
	c.Nodes[2].GPUs.Partition(4, "1g.10gb", "1g.10gb", "1g.10gb", "3g.40gb")
	c.Nodes[2].EnableMIG()
	c.Master.Run("qconf -mattr queue slots 8 all.q; gpusensor setup --queue all.q --by-model --share node03:5")
	return newWhyCell(t, c)
}

// copyOfAllQueue returns a script that adds a copy of all.q with these entries and values.
func copyOfAllQueue(name string, entries ...string) string {
	script := "SGE_SINGLE_LINE=1 qconf -sq all.q | sed -e 's/^qname .*/qname " + name + "/'"
	for i := 0; i < len(entries); i += 2 {
		script += fmt.Sprintf(" -e 's|^%[1]s .*|%[1]s %[2]s|'", entries[i], entries[i+1])
	}
	return script + " >queue; qconf -Aq queue; "
}

// quotaOfOneRule returns a script that adds a set with one rule.
func quotaOfOneRule(set, rule string) string {
	return fmt.Sprintf(`printf '{\nname %s\nenabled true\nlimit %s\n}\n' >quota; qconf -Arqs quota; `, set, rule)
}

func setSchedulerEntry(name, value string) string {
	return fmt.Sprintf(`qconf -ssconf | sed 's/^%[1]s .*/%[1]s %[2]s/' >scheduler
		qconf -Msconf scheduler; `, name, value)
}

// occupy starts a job for each request, and returns their ids once they all run.
func (c whyCell) occupy(user *testcell.Host, requests ...string) (ids []string) {
	c.t.Helper()
	for _, request := range requests {
		ids = append(ids, submit(user, request+" sleeper"))
	}
	for _, id := range ids {
		c.Master.Await(`qstat -u '*' | awk '$1 == ` + id + ` && $5 == "r"' | grep -q .`)
	}
	return ids
}

// clear deletes all jobs.
func (c whyCell) clear() {
	c.Master.Await(`qdel -u '*' >/dev/null 2>&1 || true; ! qstat -u '*' | grep -q .`)
}

func (c whyCell) answers(user *testcell.Host, ids ...string) []why.Answer {
	c.t.Helper()
	var report why.Report
	must(c.t, json.Unmarshal([]byte(user.Run("gpusensor why --json "+strings.Join(ids, " "))), &report))
	return report.Answers
}

// wantWhy submits a job of alice's, and checks what she is told about it.
func (c whyCell) wantWhy(request string, parts ...string) (id, output string) {
	c.t.Helper()
	id = submit(c.alice, request+" sleeper")
	return id, c.wantWhyOf(id, parts...)
}

func (c whyCell) wantWhyOf(id string, parts ...string) string {
	c.t.Helper()
	output := c.alice.Run("gpusensor why " + id)
	c.t.Log(output)
	wantText(c.t, output, parts...)
	return output
}
