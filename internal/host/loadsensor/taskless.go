package loadsensor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/wait"
	"gpusensor/internal/text"
)

// tasklessWatch counts the cards that a parallel job holds on this host before it starts a task
// here. No hook runs for those, and the job's master host need not have the program.
type tasklessWatch struct {
	wait.Background
	// settled are the jobs that are charged no card here, or have had a task. These two belong
	// to the background work.
	settled     []spool.JobID
	loggedError string
}

// watchTaskless looks at the jobs that run here without a grant.
func (k *keeper) watchTaskless(bookings state.Bookings, s site.Site, configuration config.Config) {
	w := &k.taskless
	if !k.underExecd || len(k.inventory.UUIDs) == 0 || w.Running() {
		return
	}
	jobs := slices.DeleteFunc(slices.Clone(bookings.Jobs), func(id spool.JobID) bool {
		isGranted := slices.ContainsFunc(bookings.Grants, func(g grant.Grant) bool { return g.JobID == id })
		return isGranted || k.host.Spool.IsMasterOf(id) || !k.host.Spool.Runs(id)
	})
	w.settled = slices.DeleteFunc(w.settled, func(id spool.JobID) bool { return !slices.Contains(jobs, id) })
	jobs = slices.DeleteFunc(jobs, func(id spool.JobID) bool { return slices.Contains(w.settled, id) })
	if len(jobs) == 0 || !s.HasQuota(k.host.Name()) && !k.hooksInUse() {
		return
	}
	settings, _ := configuration.Usage() // the hooks tell of a broken section
	// Which ones the job will get is open, so the model is known only where all have the same.
	var card usage.GPU
	if models := text.Distinct(k.inventory.Models); len(models) == 1 {
		card.Model = models[0]
	}
	w.Start(0, func() {
		err := k.countTaskless(jobs, s, card, settings.Log)
		if err != nil && err.Error() != w.loggedError {
			w.loggedError = err.Error()
			k.host.Logf("the cards that a parallel job holds here without a task are not counted yet: %v", err)
		}
	})
}

func (k *keeper) countTaskless(jobs []spool.JobID, s site.Site, card usage.GPU, log string) (failure error) {
	client := qstat.Client{Env: k.host.Env, Timeout: 30 * time.Second}
	bookings := sync.OnceValues(func() ([]qstat.Booking, error) {
		rows, err := client.Jobs(context.Background())
		return qstat.AllBookings(rows, s), err
	})
	count := func(job spool.JobID) (settled bool, err error) {
		if k.host.Spool.HasTask(job) {
			return true, k.host.EndTasklessUsage(job)
		} else if k.host.HasTally(job) {
			return false, nil
		}
		all, err := bookings()
		at := slices.IndexFunc(all, func(b qstat.Booking) bool { return books(b, job, k.host.Name()) })
		if err != nil || at < 0 {
			return false, err
		}
		part := qstat.Part{Job: job, Host: k.host.Name(), Place: all[at].Place}
		charge, err := client.Charge(context.Background(), part, s)
		cards := s.Cards(charge.Request)
		if err != nil || cards == 0 || part.Master {
			return true, err
		}
		labels := usage.LabelsOf(charge.Titles, part.Place)
		labels.Array, labels.Parallel = all[at].Row.Tasks != "", true
		record := usage.Record{Host: part.Host, User: charge.Owner, Labels: labels, Start: all[at].Row.Started}
		tally := usage.BeginWithoutTask(job, record, slices.Repeat([]usage.GPU{card}, cards), log)
		return false, k.host.BeginTasklessUsage(job, tally)
	}
	for _, job := range jobs {
		if settled, err := count(job); err != nil {
			failure = fmt.Errorf("job %s: %w", job, err)
		} else if settled {
			k.taskless.settled = append(k.taskless.settled, job)
		}
	}
	return failure
}

// books reports whether the booking is that of the job on the host.
func books(b qstat.Booking, job spool.JobID, host string) bool {
	return b.Row.Number == job.Number &&
		cmp.Or(b.Row.Tasks, "1") == fmt.Sprint(job.Task) && cluster.SameHost(b.Host, host)
}
