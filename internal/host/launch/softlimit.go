package launch

import (
	"context"
	"os"
	"strconv"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/qstat"
)

// announceSoftLimit gives the ranks the signal of the job's s_rt ahead of time. At that limit Grid Engine
// signals only the job's first host, and kills its tasks on the others.
func (l *leader) announceSoftLimit(ctx context.Context) {
	number, _ := strconv.Atoi(l.env.Get("JOB_ID"))
	hostfile, err := os.Stat(l.env.Get("PE_HOSTFILE")) // which is as old as the job
	if err != nil {
		return
	}
	jobs, _ := qstat.Client{Env: l.env, Timeout: time.Minute}.Submissions(ctx, []int{number})
	seconds, _ := qstat.Amount(qstat.Row{Items: jobs[number].Items}.Requested("s_rt"))
	const tenYears = 10 * 365 * 24 * 60 * 60
	if seconds <= 0 || seconds > tenYears {
		return
	}
	select {
	case <-time.After(noticeTime(time.Until(hostfile.ModTime().Add(time.Duration(seconds) * time.Second)))):
		l.signals <- syscall.SIGUSR1
	case <-ctx.Done():
	}
}

// noticeTime returns how long after their start ranks are told that have so much time left.
func noticeTime(left time.Duration) time.Duration { return max(left-checkpointTime, left/2) }
