package e2e

import (
	"strings"
	"testing"

	"gpusensor/internal/testing/testdriver"
)

func TestCardsThatAQueuesSlotsCountGetNoSecondCount(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 2, addComplexes("gpus gpus INT <= YES JOB 0 0")+
		setValues("node01", "gpus=4")+addQueue("gpu.q", "slots 4", "hostlist node02"))
	for _, flags := range []string{"", "--queue all.q"} {
		said := c.Master.Run("gpusensor setup " + flags)
		const caution = "no capacity or hook is added on node02, where the slots of gpu.q seem to count the cards"
		wantEqual(t, strings.Count(said, caution), 1)
	}
	wantNoText(t, c.Master.Run("qconf -se node02"), "gpus=")
	c.Master.Run("gpusensor setup --queue all.q,gpu.q --ignore slots")
	wantEqual(t, cardsOf(c.Master.As("alice"), "-q gpu.q -l gpus=2"), "0,1")
	c.Master.Run("gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

// Nothing but the first report shows that its slots are as many as the cards.
func TestQueueOfAnyNameMayHaveASlotForEachCard(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, addQueue("fast.q", "slots 3"))
	c.Nodes[0].GPUs.Fill(3, testdriver.H100)
	alice := c.Master.As("alice")
	wantText(t, c.Master.Run("gpusensor setup --queue fast.q"), "--count slots --queue fast.q, or with --ignore slots")
	wantEqual(t, runJob(alice, "-q fast.q probe"), untouched)
	c.Master.Run("gpusensor setup --count slots --queue fast.q")
	wantEqual(t, cardsOf(alice, "-q fast.q -pe smp 2"), "0,1")
}

func TestScriptsThatOverruleThePrologAreNamed(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "true")
	starter := c.Write("starter", "#!/bin/sh\nexport CUDA_VISIBLE_DEVICES=2\nexec \"$@\"\n")
	forwarder := c.Write("forwarder", "#!/bin/sh\nexport APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES\n")
	c.Master.Run(`qconf -mattr queue starter_method ` + starter + ` all.q
		qconf -mattr pe start_proc_args ` + forwarder + ` smp`)
	for _, command := range []string{"setup --queue all.q", "doctor"} {
		output := c.Master.Run("gpusensor " + command)
		wantText(t, output, starter+" sets CUDA_VISIBLE_DEVICES after the prolog")
		wantNoText(t, output, forwarder)
	}
}
