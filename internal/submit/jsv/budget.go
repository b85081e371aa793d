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

// byBudget tells the submitter of a GPU job that will wait for a budget, as far as a JSV can. qsub prints only the
// text of a server JSV's refusal, so an interactive job is refused. For any other, qsub warns that it cannot run now.
// Its context has the figures, and its owner gets them from tend by mail.
func (v *verifier) byBudget(s *submission, verdict *policy.Verdict) {
	const manyCards = 256 // which spares most jobs the count
	job := &verdict.Job
	if job.Reservation != "" || v.budgets.Stopping(job.User.Name, job.Project, manyCards) == nil {
		return
	}
	c := cmp.Or(v.cluster.Cluster(), v.bare)
	submission := known.Submission(c, job)
	asked := known.Request(c, submission)
	cards := c.Site.LeastCards(asked, submission.FewestSlots, c.Qmaster.Environment(job.Environment).Rule)
	budget := v.budgets.Stopping(job.User.Name, job.Project, int(math.Round(cards)))
	if budget == nil || !asked.AsksForGPUs() {
		return
	}
	notice := "waits for a budget: " + budget.Wait()
	switch {
	case job.Interactive:
		*verdict = policy.Refuse("budgets", "This job would have to wait for a budget: "+budget.Wait())
		return
	case job.AtClient && printsToTerminal(os.Getppid()):
		v.say("LOG WARNING ", message("This job "+notice+"."))
	case !job.AtClient && (job.Verify == "" || job.Verify == "n"):
		job.Verify = "w"
	}
	if !job.AtClient {
		verdict.Changes, verdict.Rules = append(verdict.Changes, "("+notice+")"), append(verdict.Rules, "budgets")
	}
}

// printsToTerminal takes qsub, which prints a client JSV's words on its standard output, where they would spoil
// what a script reads.
func printsToTerminal(pid int) bool {
	info, err := os.Stat(fmt.Sprintf("/proc/%d/fd/1", pid))
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
