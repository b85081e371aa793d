package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/qstat"
)

const sixteenSlots = "per_host.1 per_host.2 per_host.4 per_host.6 per_host.8 per_host.12 per_host.16"

func (c *cell) wantSpreading(has []string, lacks ...string) {
	c.t.Helper()
	lines := c.lines()
	if missing := without(has, lines); missing != nil {
		c.t.Errorf("lacks %q", missing)
	}
	for _, part := range lacks {
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, part) }); i >= 0 {
			c.t.Errorf("has %s", lines[i])
		}
	}
}

func TestSetupProvidesCardsOnAnyHosts(t *testing.T) {
	c := newCell(t, fourH100, noCards).set("queue/all.q/pe_list=smp,[a=mpi]", "queue/all.q/slots=16,[b=64]",
		"queue/login.q/qtype=INTERACTIVE", "queue/login.q/hostlist=a", "queue/login.q/slots=99")
	before := c.lines()
	c.setup(Intent{}, allSteps)
	c.wantSpreading([]string{
		"queue/all.q/pe_list=smp " + sixteenSlots + ",[a=mpi " + sixteenSlots + "]", "pe/gpus/slots=0",
		"pe/per_host.12/allocation_rule=12", "pe/per_host.12/control_slaves=TRUE", "host/a/cuda.host=10000000",
	}, "login.q/pe_list", "host/b/cuda.host", "per_host.24")

	c.jobs = []qstat.Row{{Number: 7, Environment: "per_host.4"}}
	_, err := WantRemoved(Removal{All: true}, c.read())
	if err == nil || !strings.HasSuffix(err.Error(), "are in them: 7") {
		t.Errorf("with a job in an environment: %v", err)
	}
	c.jobs = nil
	c.uninstall(Removal{All: true}, allSteps)
	c.wantLines(before)
}

func TestOnlyACountForEachJobTakesWholeHosts(t *testing.T) {
	ocs := newCell(t, fourH100)
	ocs.Flavour = "OCS"
	ocs.setup(Intent{}, allSteps)
	ocs.wantSpreading([]string{"queue/all.q/pe_list=" + sixteenSlots}, "cuda.host")

	perSlot := newCell(t, fourH100).set("complex/gpu=gpu gpu INT <= YES YES 0 0")
	perSlot.setup(Intent{}, allSteps)
	perSlot.wantSpreading([]string{"queue/all.q/pe_list=per_host.1 per_host.2 per_host.3 per_host.4"}, "cuda.host")

	oneKeptBack := newCell(t, fourH100, fourH100).set("complex/gpu=gpu gpu INT <= YES JOB 0 0", "host/a/gpu=3")
	oneKeptBack.setup(Intent{}, allSteps)
	oneKeptBack.wantSpreading([]string{"host/b/cuda.host=10000000"}, "host/a/cuda.host")
}

func TestTheSitesOwnEnvironmentsStay(t *testing.T) {
	c := newCell(t, fourH100).set("pe/gpus/slots=8", "pe/per_host.4/slots=5")
	before := c.lines()
	c.setup(Intent{}, allSteps)
	c.wantSpreading([]string{"pe/gpus/slots=8", "pe/per_host.4/slots=5", "pe/cards/slots=0"}, "per_host.2 per_host.4")
	if name := c.read().Stored.Environment; name != "cards" {
		t.Errorf("the site file names %q", name)
	}
	c.uninstall(Removal{All: true}, allSteps)
	c.wantLines(before)
}

func TestTendAddsEnvironmentsButPutsNoneBack(t *testing.T) {
	c := newTended(t, fourH100)
	c.set("queue/all.q/pe_list=own per_host.16", "queue/all.q/slots=20")
	if first := c.want("queue/all.q/pe_list=own per_host.16 per_host.20"); first.Edited != nil {
		t.Errorf("taken for edits: %v", first.Edited)
	}
	c.set("queue/all.q/pe_list=own per_host.16", "pe/per_host.20=")
	c.want("queue/all.q/pe_list=own per_host.16")
	c.set("queue/all.q/pe_list=own", "queue/all.q/slots=24")
	c.want("queue/all.q/pe_list=own")
}

func TestSetupSaysThatItOpensAQueueToParallelJobs(t *testing.T) {
	for values, want := range map[string]bool{
		"pe/mpi/slots=8":                                  true,
		"pe/mpi/slots=8 queue/all.q/pe_list=mpi":          false,
		"pe/mpi/user_lists=staff queue/all.q/pe_list=mpi": true,
	} {
		c := newCell(t, fourH100).set(strings.Fields(values)...)
		c.setup(Intent{Cover: coverOf("hooks=none")}, allSteps)
		wanted, err := Want(goalOf(Intent{}), c.read())
		c.must(err)
		shown := fmt.Sprint(Diff(c.read(), wanted).Steps)
		if got := strings.Contains(shown, "all users of all.q can then"); got != want {
			t.Errorf("with %s: %v", values, got)
		}
	}
}
