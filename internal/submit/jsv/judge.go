package jsv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/config"
	"gpusensor/internal/hint"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/syslog"
	"gpusensor/internal/text"
)

// Grid Engine reads a verifier's lines into a buffer of 10,000 bytes.
const (
	maxCorrection = 9000
	maxMessage    = 1000
)

// judge applies the last good policy.
type judge struct {
	configuration *config.Watcher
	policy        *policy.Policy
	broken        error
	reads         int
	groups        policy.GroupCache
	defaults      policy.DefaultCache
}

func (j *judge) reload() {
	changed := j.configuration.Changed()
	if !changed && j.broken == nil {
		return
	}
	loaded, err := j.configuration.Load()
	var fresh *policy.Policy
	if err == nil {
		fresh, err = policy.Read(loaded)
	}
	// A file that is emptied, removed or on a file system that is not mounted must not open the cluster.
	if err == nil && !policy.Present(loaded) {
		err = fmt.Errorf("%s has no policy; write \"policy: {}\" to have no rules", cmp.Or(loaded.File.Path, "the configuration"))
	}
	if j.broken = err; err == nil {
		j.policy = fresh
	} else if j.policy != nil && changed {
		syslog.Printf("the last good policy stays in force: %s", hint.Line(err))
	}
}

func (j *judge) decide(s *submission, job policy.Job) (verdict policy.Verdict, corrections []string) {
	if j.policy == nil {
		return policy.Verdict{Refusal: "The submit policy cannot be read; tell the administrators: " + j.broken.Error(), Rules: []string{"policy"}}, nil
	}
	if s.conflict != "" {
		return policy.Verdict{Rules: []string{"protocol"},
			Refusal: "This job cannot be checked, because " + s.conflict + ". Put text of several lines in a file or a job script"}, nil
	}
	job.User.OtherGroups, job.DefaultOf = j.groups.Of, j.defaults.Of
	if verdict = j.policy.Decide(job); verdict.Refusal != "" {
		return verdict, nil
	}
	corrections = s.corrections(&job, &verdict.Job)
	if slices.ContainsFunc(corrections, func(line string) bool { return len(line) > maxCorrection }) {
		return policy.Verdict{Rules: []string{"protocol"}, Refusal: fmt.Sprintf("This job's -l is longer than the limit of %d bytes. Shorten it", maxCorrection)}, nil
	}
	return verdict, corrections
}

// answer ends with the one result of a job.
func (j *judge) answer(w *wire, s *submission) {
	if j.reads != w.reads { // jobs that arrived together meet the same policy
		j.reload()
		j.reads = w.reads
	}
	job := s.complete()
	verdict, corrections := j.decide(s, job)
	if verdict.Refusal == "" && corrections == nil {
		w.say("RESULT STATE ACCEPT")
		return
	}
	onTrial := j.policy != nil && j.policy.Mode == policy.Warn
	action, detail, result := "refused", verdict.Refusal, "REJECT"
	if verdict.Temporary {
		result = "REJECT_WAIT"
	} else if verdict.Refusal == "" {
		action, detail, result = "corrected", strings.Join(verdict.Changes, " "), "CORRECT"
	}
	if detail = text.Cut(strings.ReplaceAll(strings.TrimSpace(detail), "\n", " "), maxMessage); onTrial {
		action = "would have " + action
	}
	entry := action + " job " + text.Cut(cmp.Or(s.id, s.name), 40) + " of " + text.Cut(job.User.Name, 40) + " (" + text.Cut(describe(s, &job), 500) +
		") by " + strings.Join(verdict.Rules, ", ") + ": " + detail
	syslog.Print(entry)
	// qsub prints a client's log on standard output, where it would spoil -terse.
	if s.context != "client" || s.verify == "v" || s.verify == "p" {
		w.say("LOG INFO ", entry)
	}
	if onTrial {
		w.say("RESULT STATE ACCEPT")
		return
	}
	for _, correction := range corrections {
		w.say("PARAM ", correction)
	}
	w.say("RESULT STATE ", result, " ", detail)
}

func describe(s *submission, job *policy.Job) string {
	request := make([]string, 0, 18)
	for _, option := range [][2]string{
		{"-l", job.Global.Resources}, {"-q", job.Global.Queues}, {"-P", job.Project}, {"-ar", job.Reservation},
		{"slots", strings.Trim(s.minSlots+"-"+s.maxSlots, "-")},
		{"master -l", job.Master.Resources}, {"-masterq", job.Master.Queues}, {"slave -l", job.Slave.Resources}, {"slave -q", job.Slave.Queues},
	} {
		if option[1] != "" {
			request = append(request, option[0], option[1])
		}
	}
	return cmp.Or(strings.Join(request, " "), "no request")
}
