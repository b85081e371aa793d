package tended

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gpusensor/internal/text"
)

// Standing is where the users and projects stand with their budgets and their fair shares.
type Standing struct {
	At time.Time `json:"as_of,omitzero"`
	// Budgets are in the order of ByName.
	Budgets []Budget `json:"budgets,omitempty"`
	// FairShare has the first in line first.
	FairShare []Rank `json:"fair_share,omitempty"`
	// Lacking has a sentence for each reason why more may have been used.
	Lacking []string `json:"lacking,omitempty"`
}

// Standing returns its file.
func (d Dir) Standing() File[Standing] { return File[Standing]{d, "standing"} }

// Kind says whose a budget is.
type Kind string

// The kinds.
const (
	OfUser    Kind = "user"
	OfProject Kind = "project"
)

// Budget is one user's or project's, for the present period.
type Budget struct {
	Kind Kind `json:"kind"`
	// Name is empty for the budget of each that has none in the list.
	Name  string    `json:"name,omitempty"`
	Hours float64   `json:"hours"`
	Used  float64   `json:"used_hours"`
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Once says that no period follows, so that it limits nothing after Until.
	Once bool `json:"once,omitempty"`
	// Users have used some of it, or have a job waiting for it.
	Users []string `json:"users,omitempty"`
	// OnTrial says that it stops no job.
	OnTrial bool `json:"on_trial,omitempty"`
}

// ByName orders budgets.
func ByName(a, b Budget) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }

// Left is never negative.
func (b Budget) Left() float64 { return max(b.Hours-b.Used, 0) }

// Cards returns how many may be held at once: one for each hour that is left, or part of one. So no burst of jobs
// can take far more than there is, though the quota may see only one host of each.
func (b Budget) Cards() int { return int(math.Ceil(b.Left())) }

// Whose returns "alice" or "project vision".
func (b Budget) Whose() string {
	if b.Kind == OfProject {
		return "project " + b.Name
	}
	return b.Name
}

// Figures returns a clause with what is used of it, and its last day.
func (b Budget) Figures() string {
	return fmt.Sprintf("%s has used %s of %s GPU hours for %s to %s", b.Whose(), Hours(b.Used), Hours(b.Hours),
		b.Since.Format(time.DateOnly), b.LastDay())
}

// LastDay returns that of the period.
func (b Budget) LastDay() string { return b.Until.Add(-time.Second).Format(time.DateOnly) }

// IsEverEnough reports whether a job for so many cards can start after Until.
func (b Budget) IsEverEnough(cards int) bool {
	return b.Once || float64(max(cards, 1)) <= math.Ceil(b.Hours)
}

// Wait returns a clause that says why a job for so many cards waits for it, and until when.
func (b Budget) Wait(cards int) string {
	why := b.Figures()
	if b.Cards() > 0 {
		why += ", which leaves room for " + text.Count(b.Cards(), "GPU") + " at once"
	}
	if !b.IsEverEnough(cards) {
		return why + "; it can start only when the budget is raised"
	}
	return why + "; it can start on " + b.Until.Format(time.DateOnly) + ", or when the budget is raised"
}

// Hours spells a number of them with as few decimals as tell a small one from none.
func Hours(hours float64) string {
	if hours >= 100 {
		return fmt.Sprintf("%.0f", hours)
	}
	return fmt.Sprintf("%.3g", math.Round(hours*1e4)/1e4)
}

// BudgetsOf returns those of a user or a project, each with its Name.
func (s *Standing) BudgetsOf(kind Kind, name string) (budgets []Budget) {
	if name == "" {
		return nil
	}
	for _, wanted := range []string{name, ""} {
		key := Budget{Kind: kind, Name: wanted}
		at, _ := slices.BinarySearchFunc(s.Budgets, key, ByName)
		for ; at < len(s.Budgets) && ByName(s.Budgets[at], key) == 0; at++ {
			budgets = append(budgets, s.Budgets[at])
			budgets[len(budgets)-1].Name = name
		}
		if budgets != nil {
			break
		}
	}
	return budgets
}

// Cover reports whether any budget limits the jobs of a user in a project.
func (s *Standing) Cover(user, project string) bool {
	return s.Budgets != nil && s.Stopping(user, project, math.MaxInt) != nil
}

// Stopping returns the budget that a GPU job with so many whole cards waits longest for; nil if there is none.
func (s *Standing) Stopping(user, project string, cards int) (last *Budget) {
	for _, b := range slices.Concat(s.BudgetsOf(OfUser, user), s.BudgetsOf(OfProject, project)) {
		switch {
		case b.OnTrial || b.Cards() >= max(cards, 1):
		case !b.IsEverEnough(cards):
			return &b
		case last == nil || b.Until.After(last.Until):
			last = &b
		}
	}
	return last
}

// Rank is a user's place in the line. Where projects have shares, a user has one in each.
type Rank struct {
	User    string `json:"user"`
	Project string `json:"project,omitempty"`
	// Rank is 1 for the first. Share and Use are parts of everybody's, from 0 to 1.
	Rank  int     `json:"rank"`
	Share float64 `json:"share"`
	Use   float64 `json:"use"`
	// Hours are the recent ones.
	Hours float64 `json:"recent_hours"`
}

// RankOf returns that of a job's owner; the zero Rank if there is none.
func (s *Standing) RankOf(user, project string) (rank Rank) {
	for _, r := range s.FairShare {
		if r.User == user && (r.Project == project || r.Project == "" && rank.Rank == 0) {
			rank = r
		}
	}
	return rank
}

// Tickets has, for each job that tend has given override tickets, how many it has or is about to get.
// Any other number is a manager's own.
type Tickets map[int][]int

// Tickets returns its file.
func (d Dir) Tickets() File[Tickets] { return File[Tickets]{d, "tickets"} }

// OddTickets returns a number near the given one, and below the next multiple of 20,
// that a manager would hardly choose.
func OddTickets(about int) int { return (about-1)/20*20 + 13 }

// Gave reports whether the tickets that a job has are none, or tend's. With qresub, a job inherits those of another.
func (t Tickets) Gave(job, tickets int) bool {
	if tickets == 0 || slices.Contains(t[job], tickets) {
		return true
	} else if tickets != OddTickets(tickets) {
		return false
	}
	for _, given := range t {
		if slices.Contains(given, tickets) {
			return true
		}
	}
	return false
}
