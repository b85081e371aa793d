// Package why tells why jobs wait, from what any user can read on a submit host.
//
// Package fit gives the cause and the figures, but knows less than the scheduler. So the scheduler
// is asked too, and wins where the two differ.
package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// Question is who asks, and about which waiting jobs: the Numbers, those of the Owners, All, or else the asker's own.
type Question struct {
	User    string
	IsRoot  bool
	Numbers []int
	Owners  []string
	All     bool
	// PolicyJSV is the path of gpusensor-jsv, if this host has that and the submit policy.
	PolicyJSV string
	// Standing and Tickets are as tend has left them.
	Standing tended.Standing
	Tickets  tended.Tickets
}

// Each different request takes qmaster a few trial runs of the scheduler.
const mostOfOwner, mostRequests, requestsAtOnce = 20, 200, 4

// Ask answers a question. It changes no job, but a suggestion uses up a job number.
func Ask(ctx context.Context, reader model.Reader, s site.Site, q Question) (Report, error) {
	report := Report{Version: 1, Answers: []Answer{}, question: q}
	c, err := reader.Read(ctx, s, model.Parts{Examine: q.waitingAmong, QuotaUses: true, Tickets: len(q.Tickets) > 0})
	if err != nil {
		return report, err
	}
	p := newInquiry(ctx, &c, reader.Qstat(), q)
	for _, number := range q.Numbers {
		if rows := p.byNumber[number]; rows == nil {
			return report, hint.Errorf("if it has ended, gpusensor job tells how it went", "there is no job %d", number)
		} else if !slices.ContainsFunc(rows, qstat.Row.Waits) {
			report.Answers = append(report.Answers, p.started(rows))
		}
	}
	jobs := list.Map(c.Examined, func(s qstat.Submission) job { return newJob(s, p.byNumber[s.Number]) })
	chosen, rest := chooseGroups(p.groupAlike(jobs))
	report.Answers = append(report.Answers, p.answerAll(chosen)...)
	report.Unexamined, report.Warnings = numbersOf(slices.Concat(rest...)), c.Faults.Warnings()
	if q.isAboutManyUsers() {
		report.groupByCause()
	}
	return report, c.Faults.Err()
}

func (p *inquiry) answerAll(groups [][]job) []Answer {
	answers := make([]Answer, len(groups))
	turns := make(chan struct{}, requestsAtOnce)
	var answering sync.WaitGroup
	for i, group := range groups {
		turns <- struct{}{}
		answering.Go(func() {
			answers[i] = p.answer(group[0])
			answers[i].Alike = numbersOf(group[1:])
			<-turns
		})
	}
	answering.Wait()
	return answers
}

func numbersOf(jobs []job) []int { return list.Map(jobs, func(j job) int { return j.Number }) }

// job is one that waits, or an array of which some tasks do.
type job struct {
	qstat.Submission
	// row is that of the tasks which are nearest to starting, and rows are all of the job's.
	row  qstat.Row
	rows []qstat.Row
}

func newJob(submission qstat.Submission, rows []qstat.Row) job {
	nearness := func(r qstat.Row) int {
		return slices.Index([]bool{!r.Waits(), r.Held() && !r.InError(), r.InError(), true}, true)
	}
	nearest := slices.MaxFunc(rows, func(a, b qstat.Row) int { return cmp.Compare(nearness(a), nearness(b)) })
	return job{submission, nearest, rows}
}

// groupAlike keeps the order of the jobs. An array, or a job that has failed before, is like no other.
func (p *inquiry) groupAlike(jobs []job) (groups [][]job) {
	index := map[string]int{}
	for _, j := range jobs {
		key := fmt.Sprint(j.Owner, j.row.State, p.hasUserHold(j), j.Options(),
			j.After.Unix(), j.Predecessors, j.Reservation, j.Reserves)
		if j.HasMoreOptions() || j.Output.Array || j.row.InError() || j.wasRequeued() {
			key = fmt.Sprint(j.Number)
		}
		if _, seen := index[key]; !seen {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], j)
	}
	return groups
}

// started answers for a job that does not wait.
func (p *inquiry) started(rows []qstat.Row) Answer {
	a := Answer{Job: rows[0].Number, Owner: rows[0].Owner}
	hosts := namesOf(rows, func(r qstat.Row) string { return r.Host })
	a.say(Running, "", "is not waiting: it has started on %s, and is in state %s", text.Some(hosts), rows[0].State)
	return a
}

// explainer works out the answer for one waiting job.
type explainer struct {
	*inquiry
	*fit.Fit
	job   job
	reply Answer

	// The rest is set by judge.
	trials
	// refusals are the scheduler's, by queue instance.
	refusals   map[string]string
	conditions fit.Conditions
	outcome    fit.Outcome
}

func (p *inquiry) explainerOf(j job) *explainer {
	return &explainer{
		inquiry: p, Fit: fit.New(p.Cluster, j.Submission, j.row.Items), job: j,
		reply: Answer{Job: j.Number, Owner: j.Owner},
	}
}

func (p *inquiry) answer(j job) Answer {
	e := p.explainerOf(j)
	blank := e.reply
	isTried := !e.explainStanding()
	standing := e.reply
	// The scheduler's trials would take a budget's quota for one that holds for good.
	isLeftOut := func(c fit.Condition) bool { return c.Lasts != fit.ForGood || c.OfQuotas }
	if e.reply = blank; e.explainBudget() && e.Loosest(isLeftOut).Failed == nil {
		if !isTried {
			standing.notef("Besides: %s", e.reply.Reason)
			e.reply = standing
		}
		e.addFailures()
		return e.reply
	}
	if e.reply = standing; isTried {
		e.judge()
		e.addHours()
	}
	e.addFailures()
	standing = e.reply
	// A job that nothing could start should not be left to find that out once its turn comes.
	if !isTried && standing.Cause != fit.InError && e.Loosest(nil).IsForGood() {
		e.reply = blank
		if e.judge(); e.reply.Verdict != Never {
			return standing
		}
		e.reply.notef("Besides: %s", standing.Reason)
	}
	return e.reply
}
