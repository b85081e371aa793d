package why

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// Report is the JSON of "gpusensor why".
type Report struct {
	Version int      `json:"version"`
	Answers []Answer `json:"answers"`
	// Causes sum up the answers to a question about users, and give those their order.
	Causes []Group `json:"causes,omitempty"`
	// Unexamined are the jobs beyond the most different requests that one call looks into.
	Unexamined []int `json:"unexamined,omitempty"`
	// Warnings name what could not be read.
	Warnings []string `json:"warnings,omitempty"`

	question Question
}

// Answer says why a job waits.
type Answer struct {
	Job int `json:"job"`
	// Alike are the jobs behind it that ask for the same and wait for the same.
	Alike   []int     `json:"alike,omitempty"`
	Owner   string    `json:"owner"`
	Verdict Verdict   `json:"verdict"`
	Cause   fit.Cause `json:"cause,omitempty"`
	// Reason is one sentence, and Notes are those that follow it.
	Reason  string   `json:"reason"`
	Figures *Figures `json:"figures,omitempty"`
	// ByJob is the job whose end removes the cause, and By when that is at the latest, if other jobs cannot move it.
	By    time.Time `json:"by,omitzero"`
	ByJob int       `json:"by_job,omitempty"`
	// OvertakenBy are later jobs that run where it could.
	OvertakenBy []int `json:"overtaken_by,omitempty"`
	// AheadByFairShare are later jobs that wait ahead of it for that.
	AheadByFairShare []int        `json:"ahead_by_fair_share,omitempty"`
	Notes            []string     `json:"notes,omitempty"`
	Suggestions      []Suggestion `json:"suggestions,omitempty"`
	// Resubmit says how to follow a suggestion that has no Qalter.
	Resubmit string `json:"resubmit,omitempty"`
	// Prolog and Scheduler have those programs' own words.
	Prolog    []string `json:"prolog,omitempty"`
	Scheduler []string `json:"scheduler,omitempty"`
	Advice    string   `json:"advice,omitempty"`
}

// Figures compare what a job wants of a resource with the most that it can have.
type Figures struct {
	Resource  string  `json:"resource"`
	Wanted    float64 `json:"wanted"`
	Available float64 `json:"available"`
	Host      string  `json:"host,omitempty"`
	// Rule is that of a quota.
	Rule string `json:"rule,omitempty"`
}

// Suggestion has the options of qsub for a request that the scheduler would start now.
type Suggestion struct {
	Options []string `json:"options"`

	// Qalter has the arguments that give the job that request, where the cluster is known to allow it.
	Qalter []string `json:"qalter,omitempty"`
	// onlyDropsQueues says that it is the job's own request without its -q.
	onlyDropsQueues bool
}

// Verdict says whether a job will start.
type Verdict string

// The verdicts. A job that can Never start would not on an idle cluster with everything in service.
const (
	Never   Verdict = "never"
	NotNow  Verdict = "not_now"
	Ready   Verdict = "ready"
	Running Verdict = "running"
	Unknown Verdict = "unknown"
)

func (a *Answer) notef(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

// say sets the reason, from what follows "Job 7" in it.
func (a *Answer) say(verdict Verdict, cause fit.Cause, format string, args ...any) {
	opening := fmt.Sprintf("Job %d ", a.Job)
	if verdict == Never {
		opening += "can never start: it "
	}
	a.Verdict, a.Cause, a.Reason = verdict, cause, opening+fmt.Sprintf(format, args...)+"."
}

// String returns a paragraph for each answer.
func (r Report) String() string {
	paragraphs := list.Map(r.Answers, Answer.paragraph)
	switch q := r.question; {
	case r.Causes != nil:
		paragraphs = list.Map(r.Causes, Group.section)
	case paragraphs != nil:
	case q.All:
		paragraphs = []string{"No job is waiting.\n"}
	case q.Owners != nil:
		have := text.Plural(len(q.Owners), " has", " have")
		paragraphs = []string{text.Line(text.Some(q.Owners)) + have + " no waiting jobs.\n"}
	default:
		paragraphs = []string{text.Line(q.User) + " has no waiting jobs.\n"}
	}
	if r.Unexamined != nil {
		const format = "One call looks into %d different requests of a user's, and %d in all. For %s, run gpusensor why JOB.\n"
		paragraphs = append(paragraphs, fmt.Sprintf(format, mostOfOwner, mostRequests, jobList(r.Unexamined)))
	}
	return strings.Join(paragraphs, "\n")
}

func (a Answer) paragraph() (paragraph string) {
	add := func(indent string, lines ...string) {
		for _, line := range lines {
			paragraph += indent + text.Line(line) + "\n"
		}
	}
	quote := func(who string, lines []string) {
		const shown = 8
		if len(lines) > 0 {
			add("", who+" says:")
			add("    ", lines[:min(len(lines), shown)]...)
		}
		if len(lines) > shown {
			add("    ", "and "+text.Count(len(lines)-shown, "more line")+", which --json has")
		}
	}
	add("", a.Reason)
	add("", a.Notes...)
	quote("The prolog", a.Prolog)
	quote("Grid Engine", a.Scheduler)
	if a.Advice != "" {
		add("", a.Advice)
	}
	opening := "It could start now "
	for _, suggestion := range a.Suggestions {
		if suggestion.onlyDropsQueues {
			add(opening, "without its -q.")
		} else {
			add(opening, "with: "+spellOptions(suggestion.Options))
		}
		opening = "Or "
	}
	if a.Resubmit != "" {
		add("", a.Resubmit)
	} else if a.Suggestions != nil {
		purpose := text.Plural(len(a.Suggestions), "To change it: ", "To take the first: ")
		add(purpose, "qalter "+spellOptions(a.Suggestions[0].Qalter))
	}
	if a.Alike != nil {
		add("", "The same goes for "+jobList(a.Alike)+".")
	}
	if a.Alike != nil && a.Figures != nil && !a.By.IsZero() {
		add("", fmt.Sprintf("The time is only for job %d, which comes first.", a.Job))
	}
	return paragraph
}

// spellOptions quotes each value of a list by itself, as people write them.
func spellOptions(options []string) string {
	words := make([]string, len(options))
	for i, option := range options {
		items := strings.Split(option, ",")
		for j, item := range items {
			if name, value, isRequest := strings.Cut(item, "="); isRequest {
				items[j] = text.Quote(name) + "=" + text.Quote(value)
			} else {
				items[j] = text.Quote(item)
			}
		}
		words[i] = strings.Join(items, ",")
	}
	return strings.Join(words, " ")
}

func jobList(numbers []int) string {
	return text.Plural(len(numbers), "job ", "jobs ") + text.Some(list.Map(numbers, strconv.Itoa))
}

// clock spells a time, rounded up to the minute, with its date unless that is today's.
func clock(t, now time.Time) string {
	t = t.Add(time.Minute - 1).Truncate(time.Minute)
	switch {
	case t.Year() != now.Year():
		return t.Format("15:04 on 2 Jan 2006")
	case t.YearDay() != now.YearDay():
		return t.Format("15:04 on Mon 2 Jan")
	}
	return t.Format("15:04")
}
