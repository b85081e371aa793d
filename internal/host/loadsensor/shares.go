package loadsensor

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/proc"
	"gpusensor/internal/sys/wait"
)

// shareWatch checks that jobs keep to their shares of a card.
type shareWatch struct {
	wait.Background
	// end says that a job which does not is ended.
	end bool
}

func (k *keeper) watchShares(cards []state.Card) {
	isSharedNow := func(card state.Card) bool { return card.SharedBytes() > 0 && len(card.Processes.Value) > 0 }
	if !k.underExecd || !slices.ContainsFunc(cards, isSharedNow) {
		return
	}
	end := k.shares.end
	k.shares.Start(200*time.Millisecond, func() { // a job's output may be on a file server that hangs
		for i := range cards {
			if isSharedNow(cards[i]) {
				k.checkShares(&cards[i], end)
			}
		}
	})
}

func (k *keeper) checkShares(card *state.Card, end bool) {
	for _, held := range k.host.Holdings(card) {
		switch {
		case !held.Unit.Share:
		case held.UsedBytes.Value > held.Unit.MemoryBytes:
			mayBeEnded := func(g grant.Grant) bool { return g.JobID == held.Job && g.EndsOverShare }
			startedUnderRule := slices.ContainsFunc(card.Holders, mayBeEnded)
			k.handleOverShare(card, held, end && startedUnderRule)
		case card.ProcessBytes == nil && !held.UsedBytes.Known:
			k.noteUnwatchedShare(card, held.Job)
		}
	}
}

// noteUnwatchedShare logs it once, and leaves it for the epilog to print.
func (k *keeper) noteUnwatchedShare(card *state.Card, job spool.JobID) {
	if k.host.Incidents(job).UnwatchedShare != "" {
		return
	}
	k.editIncidents(job, func(incidents *state.Incidents) {
		incidents.UnwatchedShare = fmt.Sprintf(
			"its share of GPU %d was not watched: the driver does not tell how much each process uses", card.Index)
		k.host.Logf("job %s: %s", job, incidents.UnwatchedShare)
	})
}

// handleOverShare tells the job, once, and ends it if the site says so.
func (k *keeper) handleOverShare(card *state.Card, held state.Holding, end bool) {
	subject := "it"
	if end {
		subject = "it is ended, since it"
	}
	sentence := fmt.Sprintf("%s uses %s of GPU %d, and its share is %s; request more with -l %s", subject,
		syntax.Size(float64(held.UsedBytes.Value)), card.Index,
		syntax.Size(float64(held.Unit.MemoryBytes)), held.Unit.Resource)
	if known := k.host.Incidents(held.Job); known.OverShare == "" || end && !known.EndedOverShare {
		k.host.Logf("job %s: %s", held.Job, sentence)
		save := func(told bool) error {
			return k.host.Locked(time.Second, func() error {
				incidents := k.host.Incidents(held.Job)
				incidents.OverShare, incidents.ToldOverShare, incidents.EndedOverShare = sentence, told, end
				k.host.SaveIncidents(held.Job, incidents)
				return nil
			})
		}
		if save(false) != nil {
			return // the next report tries again, so that no job is ended without a word
		}
		if !end && k.tellJob(held.Job, sentence) == nil {
			_ = save(true)
		}
	}
	if end {
		k.endJob(held.Job, card)
		for _, pid := range held.Logins {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// firstProcesses returns those that the job's shepherds on this host have started.
func (k *keeper) firstProcesses(job spool.JobID) (first []proc.Process) {
	for _, task := range k.host.Spool.Tasks(job) {
		if process, alive := task.LiveFirstProcess(); alive {
			first = append(first, process)
		}
	}
	return first
}

// endJob kills the job's first processes and those that it has on the card. Its epilog ends the rest.
func (k *keeper) endJob(job spool.JobID, card *state.Card) {
	doomed, mounts := k.firstProcesses(job), confine.ReadMounts()
	for _, pid := range card.Processes.Value {
		process, alive := proc.Read(pid)
		if owner, found := k.host.JobOfProcess(process, card.Holders, mounts); alive && found && owner == job {
			doomed = append(doomed, process)
		}
	}
	for _, process := range doomed {
		_ = unix.Kill(process.PID, unix.SIGKILL)
	}
}
