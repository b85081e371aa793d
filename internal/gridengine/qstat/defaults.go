package qstat

import (
	"context"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// defaultsChangeListings reports whether the cell's sge_qstat or the user's ~/.sge_qstat has
// an option that filters or reshapes a listing. qstat cannot be told to skip those files, and
// no option undoes -f, -ne, -pe or -U. It finds the home directory by the user's name, not by $HOME.
func (c Client) defaultsChangeListings() bool {
	harmless := []string{"-u", "-s", "-g", "-r", "-xml", "-ext", "-pri", "-urg"}
	changesListings := func(word string) bool { return word[0] == '-' && !slices.Contains(harmless, word) }
	return slices.ContainsFunc(c.defaultOptions(), changesListings)
}

func (c Client) defaultOptions() (words []string) {
	paths := []string{filepath.Join(c.Env.CommonDir(), "sge_qstat")}
	if me, err := user.Current(); err == nil {
		paths = append(paths, filepath.Join(me.HomeDir, ".sge_qstat"))
	}
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		for line := range strings.Lines(string(content)) {
			line, _, _ = strings.Cut(line, "#")
			words = append(words, strings.Fields(line)...)
		}
	}
	return words
}

// withStanding adds the holds and priorities of waiting jobs, which only a listing has. Those
// that the default options keep out of it are marked MayBeHeld.
func (c Client) withStanding(ctx context.Context, rows []Row, options ...string) []Row {
	widest := slices.Clip(options)
	for _, filter := range [][]string{{"-q", "*"}, {"-l", "hostname=*"}} {
		if slices.Contains(c.defaultOptions(), filter[0]) {
			widest = append(widest, filter...)
		}
	}
	listed, _ := c.list(ctx, "p", "*", widest...) // it fails where the options leave no queue
	byNumber := map[int][]Row{}
	for _, row := range listed {
		byNumber[row.Number] = append(byNumber[row.Number], row)
	}
	var joined []Row
	for _, row := range rows {
		found := false
		for _, shown := range byNumber[row.Number] {
			if row.Waits() && shown.Waits() && shown.InError() == row.InError() {
				joined, found = append(joined, shown), true
			}
		}
		if !found {
			row.MayBeHeld = row.Waits()
			joined = append(joined, row)
		}
	}
	return joined
}

// jobsFromDetails makes the rows of a listing from "qstat -j" and "qhost -j", to which no
// default options apply. That is slower, since the details hold each job's environment.
func (c Client) jobsFromDetails(ctx context.Context) ([]Row, error) {
	hosts, err := c.qhost(ctx, "-j")
	if err != nil {
		return nil, err
	}
	submissions := map[int]Submission{}
	if err := c.readSubmissions(ctx, submissions, "*", "-u", "*"); err != nil {
		return nil, err
	}
	running := map[int][]Row{}
	for _, host := range hosts {
		for _, part := range host.jobs {
			running[part.Number] = append(running[part.Number], part)
		}
	}
	var rows []Row
	for _, number := range slices.Sorted(maps.Keys(submissions)) {
		rows = append(rows, submissions[number].rows(running[number])...)
	}
	return rows, nil
}

// rows returns those of a listing for a job, given its parts that qhost shows.
func (s Submission) rows(parts []Row) (rows []Row) {
	waiting := Row{
		Number: s.Number, Owner: s.Owner, Project: s.Project, OverrideTickets: s.overrideTickets,
		Master: true, State: "qw", Slots: s.FewestSlots,
		Items: s.Items, Soft: s.soft, Queues: s.Queues, Environment: s.Environment, lacksDefaults: true,
	}
	for _, part := range parts {
		placed := waiting
		placed.Tasks, placed.Queue, placed.Host, placed.Master = part.Tasks, part.Queue, part.Host, part.Master
		placed.State, placed.Started = part.State, part.Started
		placed.Slots = grantedSlots(parts, part.Tasks, s.FewestSlots)
		rows = append(rows, placed)
	}
	if s.Failures != nil {
		failed := waiting
		failed.State = "Eqw"
		rows = append(rows, failed)
	}
	if parts == nil && s.Failures == nil || s.lastTaskWaits() {
		rows = append(rows, waiting)
	}
	return rows
}

// grantedSlots tells a job's slots from its rows. qhost, like qstat, gives the master a row
// beside those of the slots unless it is the first task.
func grantedSlots(parts []Row, tasks string, fewest int) (slots int) {
	for _, part := range parts {
		if part.Tasks == tasks {
			slots++
		}
	}
	if slots == fewest+1 {
		return fewest
	}
	return slots
}

// lastTaskWaits reports whether the job is an array whose last task has never started. Tasks start in order.
func (s Submission) lastTaskWaits() bool { return s.lastTask != 0 && s.task(s.lastTask) == nil }
