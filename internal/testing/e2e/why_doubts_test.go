package e2e

import (
	"testing"
	"time"

	"gpusensor/internal/admin/why"
)

func TestWhyKnowsThatOnlyTheFirstRuleOfASetApplies(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	c.Master.Run(quotaOfOneRule("fair", `users alice to gpu=8\nlimit users * to gpu=2`))
	holder := c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")[0]
	id, output := c.wantWhy(fourH100s, "the most that are free is 2 (node01)", "when job "+holder+" reaches", "with: -l gpu=4,cuda.model='*l40s*'")
	wantNoText(t, output, "quota")

	othersView := c.bob.Run("gpusensor why " + id)
	wantText(t, othersView, "the most that are free is 2 (node01)", "unless an earlier rule of its set covers alice")
	wantNoText(t, othersView, "never", "should be free")

	wantText(t, c.bob.Run("gpusensor why "+submit(c.bob, "-l gpu=1 sleeper")), "the quota fair/2 allows 2, with 2 in use")
	wantText(t, c.bob.Run("gpusensor why "+submit(c.bob, "-l gpu=3 sleeper")), "can never start", "the quota fair/2 allows 2")
}

func TestWhyTellsOfAJobWithAWildcardEnvironment(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")
	id, _ := c.wantWhy("-pe 'sm*' 2 "+fourH100s, "the most that are free is 2 (node01)", "It could start now with: -l gpu=4,cuda.model='*l40s*' -pe 'sm*' 2")
	wantEqual(t, c.answers(c.bob, id)[0].Verdict, why.NotNow)
	c.Master.Run("qconf -dattr queue pe_list smp all.q")
	c.wantWhyOf(id, "can never start")
}

func TestWhyGoesByTheLimitThatAJobStartedWith(t *testing.T) {
	t.Parallel()
	c := twoModels(t)
	holder := c.occupy(c.bob, "-l gpu=2,h=node01,h_rt=1:0:0")[0]
	c.Master.Run("qconf -mattr queue h_rt 0:0:1 all.q")
	letExecdCatchUp(c.Cell)
	answer := c.answers(c.alice, submit(c.alice, fourH100s+" sleeper"))[0]
	wantEqual(t, jobState(c.Cell, holder), "r")
	if left := time.Until(answer.By); left < 50*time.Minute {
		t.Errorf("the holder's limit is said to come in %v", left)
	}
}
