// Package fairshare orders the waiting GPU jobs by their owners' recent use. It runs no program.
//
// Grid Engine's share tree cannot do that. Where it can count GPU time at all, it books that only when a job
// ends, and it would hold a user's GPU time against their jobs without GPUs too. So each waiting GPU job gets
// override tickets, which add to whatever the site gives it.
package fairshare

import (
	"cmp"
	"maps"
	"slices"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/submit/policy"
)

// accountOf has no project unless the site gives those shares.
func accountOf(rules policy.FairShare, user, project string) accounting.Account {
	if len(rules.Projects) == 0 {
		project = ""
	}
	return accounting.Account{User: user, Project: project}
}

// Ranks returns one for each account that has used GPUs of late, or waits for some. The projects that have used the
// least for their shares come first, and within a project the users who have used the least.
func Ranks(rules policy.FairShare, charges []accounting.Charge, waiting []accounting.Account) (ranks []tended.Rank) {
	use, projectUse, members := map[accounting.Account]float64{}, map[string]float64{}, map[string]float64{}
	for _, a := range waiting {
		use[accountOf(rules, a.User, a.Project)] = 0
	}
	for _, charge := range charges {
		if charge.Recent >= 1 {
			use[accountOf(rules, charge.User, charge.Project)] += charge.Recent
		}
	}
	allUse, allShares := 0.0, 0.0
	for a, seconds := range use {
		if members[a.Project]++; members[a.Project] == 1 {
			allShares += rules.SharesOf(a.Project)
		}
		projectUse[a.Project], allUse = projectUse[a.Project]+seconds, allUse+seconds
	}
	byUse := func(a, b accounting.Account) int {
		return cmp.Or(
			cmp.Compare(projectUse[a.Project]/rules.SharesOf(a.Project),
				projectUse[b.Project]/rules.SharesOf(b.Project)),
			cmp.Compare(use[a], use[b]))
	}
	accounts := slices.SortedFunc(maps.Keys(use), func(a, b accounting.Account) int {
		return cmp.Or(byUse(a, b), cmp.Compare(a.User, b.User), cmp.Compare(a.Project, b.Project))
	})
	for i, a := range accounts {
		rank := tended.Rank{
			User: a.User, Project: a.Project, Rank: i + 1, Hours: use[a] / 3600,
			Share: rules.SharesOf(a.Project) / allShares / members[a.Project], Use: use[a] / max(allUse, 1),
		}
		if i > 0 && byUse(accounts[i-1], a) == 0 {
			rank.Rank = ranks[i-1].Rank
		}
		ranks = append(ranks, rank)
	}
	return ranks
}

// levels bounds the different numbers of tickets. So a small change in use moves few jobs,
// and takes few calls of qalter.
const levels = 50

// Wanted returns the tickets of each waiting GPU job: the most for those of the first account that has any, and none
// for those of the last.
func Wanted(rules policy.FairShare, ranks []tended.Rank, waiting []qstat.Row, most int) map[int]int {
	rankOf, inLine := map[accounting.Account]int{}, map[int]bool{}
	for _, r := range ranks {
		rankOf[accounting.Account{User: r.User, Project: r.Project}] = r.Rank
	}
	for _, row := range waiting {
		if !row.Held() && !row.InError() {
			inLine[rankOf[accountOf(rules, row.Owner, row.Project)]] = true
		}
	}
	line, tickets := slices.Sorted(maps.Keys(inLine)), map[int]int{}
	for _, row := range waiting {
		place, _ := slices.BinarySearch(line, rankOf[accountOf(rules, row.Owner, row.Project)])
		if behind := len(line) - 1 - place; behind > 0 {
			tickets[row.Number] = tended.OddTickets((behind*levels + len(line) - 2) / (len(line) - 1) * most / levels)
		}
	}
	return tickets
}

// mostChanges bounds a run, since qmaster writes each job that is changed to its disk.
const mostChanges = 2000

// Changes returns the jobs that are to get each number of tickets, and what to note before they do. Where there are
// too many, each owner's oldest go first. A job to which a manager has given tickets keeps them.
func Changes(wanted map[int]int, jobs []qstat.Row, given tended.Tickets) (changes map[int][]int, next tended.Tickets) {
	type due struct{ job, round int }
	var all []due
	next, changes = tended.Tickets{}, map[int][]int{}
	rounds, isDue := map[string]int{}, map[int]bool{}
	byNumber := func(a, b qstat.Row) int { return a.Number - b.Number }
	for _, row := range slices.SortedFunc(slices.Values(jobs), byNumber) {
		if !given.Gave(row.Number, row.OverrideTickets) {
			continue
		} else if row.OverrideTickets != 0 {
			next[row.Number] = []int{row.OverrideTickets}
		}
		if row.Waits() && !isDue[row.Number] {
			if rounds[row.Owner]++; wanted[row.Number] != row.OverrideTickets {
				all, isDue[row.Number] = append(all, due{row.Number, rounds[row.Owner]}), true
			}
		}
	}
	slices.SortStableFunc(all, func(a, b due) int { return a.round - b.round })
	for _, one := range all[:min(len(all), mostChanges)] {
		tickets := wanted[one.job]
		changes[tickets], next[one.job] = append(changes[tickets], one.job), append(next[one.job], tickets)
	}
	return changes, next
}
