package jsv

import (
	"cmp"
	"fmt"
	"math"
	"os"

	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/file"
)

// budgets are as tend last left them.
type budgets struct {
	tended.Standing
	stamp file.Stamp
}

func (b *budgets) reload(commonDir string) {
	stored := tended.In(commonDir).Standing()
	if stamp := file.StampOf(stored.Path()); stamp != b.stamp {
		b.stamp = stamp
		b.Standing, _ = stored.Load() // the quota holds without it
	}
}

// byBudget tells the submitter of a GPU job that will wait for a budget, as far as a JSV can, and reports whether the
// verdict has a note for the job's context. Of a server JSV's words qsub prints only a refusal, so an interactive
// job, which has its owner at hand, is refused. Tend mails the others.
func (v *verifier) byBudget(verdict *policy.Verdict) (hasNote bool) {
	const manyCards = 256 // which spares most jobs the count
	job := &verdict.Job
	if job.Reservation != "" || v.budgets.Stopping(job.User.Name, job.Project, manyCards) == nil {
		return false
	}
	c := cmp.Or(v.cluster.Cluster(), v.bare)
	submission := known.Submission(c, job)
	asked := known.Request(c, submission)
	cards := c.Site.LeastCards(asked, submission.FewestSlots, c.Qmaster.Environment(job.Environment).Rule)
	budget := v.budgets.Stopping(job.User.Name, job.Project, int(math.Round(cards)))
	switch {
	case budget == nil || !asked.AsksForGPUs():
	case job.Interactive:
		*verdict = policy.Refuse("budgets", "This job would have to wait for a budget: "+budget.Wait())
	case !job.AtClient:
		verdict.Changes = append(verdict.Changes, "(waits for a budget: "+budget.Wait()+")")
		verdict.Rules, hasNote = append(verdict.Rules, "budgets"), true
	case printsToTerminal(os.Getppid()):
		v.say("LOG WARNING ", message("This job waits for a budget: "+budget.Wait()+"."))
	}
	return hasNote
}

// printsToTerminal takes qsub, which prints a client JSV's words on its standard output, where they would spoil
// what a script reads.
func printsToTerminal(pid int) bool {
	info, err := os.Stat(fmt.Sprintf("/proc/%d/fd/1", pid))
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
