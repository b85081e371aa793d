package jsv

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/placement"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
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
	row := known.Submission(c, job).AsRow()
	cards := row.CardsForBudget(c.Site)
	budget := v.budgets.Stopping(job.User.Name, job.Project, cards)
	switch {
	case budget == nil || cards == 0 && !row.Request(c.Site).AsksForGPUs():
	case job.Interactive:
		*verdict = policy.Refuse("budgets", "This job would have to wait for a budget: "+budget.Wait(cards))
	case !job.AtClient:
		verdict.Changes = append(verdict.Changes, "(waits for a budget: "+budget.Wait(cards)+")")
		verdict.Rules, hasNote = append(verdict.Rules, "budgets"), true
	case qsubPrintsToTerminal():
		v.say("LOG WARNING ", message("This job waits for a budget: "+budget.Wait(cards)+"."))
	}
	return hasNote
}

// hasLostItsZero reports whether a job without GPUs comes back, as by qresub, after its request for none was taken out.
// What it asks of its host's cards is then no mistake.
func (v *verifier) hasLostItsZero(s *submission, job *policy.Job) bool {
	return strings.Contains(s.jobContext.entries, placement.WithoutZero) &&
		!known.Request(v.bare, known.Submission(v.bare, job)).AsksForGPUs()
}

// qsubPrintsToTerminal is for a client JSV, whose words qsub prints on its standard output. There they would spoil
// what a script reads.
func qsubPrintsToTerminal() bool {
	own, _ := os.Stdout.Stat()
	for above, isAlive := proc.Read(os.Getppid()); isAlive; above, isAlive = proc.Read(above.Parent) {
		output, err := os.Stat(fmt.Sprintf("/proc/%d/fd/1", above.PID))
		if err != nil || !os.SameFile(output, own) { // else it is a shell between the two
			return err == nil && output.Mode()&os.ModeCharDevice != 0
		}
	}
	return false
}
