package qstat

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/site"
)

// defaultsChangeListings reports whether the cell's sge_qstat or the user's ~/.sge_qstat has
// an option that filters or reshapes a listing. qstat cannot be told to skip those files, and
// no option undoes -f, -pe or -U. It finds the home directory by the user's name, not by $HOME.
func (c Client) defaultsChangeListings() bool {
	harmless := []string{"-u", "-s", "-g", "-r", "-xml", "-ext", "-pri", "-urg"}
	return slices.ContainsFunc(c.defaultOptions(), func(word string) bool { return word[0] == '-' && !slices.Contains(harmless, word) })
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
func (c Client) withStanding(ctx context.Context, rows []Row) []Row {
	var widest []string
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
	placements, err := c.run(ctx, "qhost", "-xml", "-j")
	if err != nil {
		return nil, err
	}
	details, err := c.run(ctx, "qstat", "-xml", "-j", "*", "-u", "*")
	if err != nil && !bytes.Contains(details, []byte("<unknown_jobs")) {
		return nil, err
	}
	return joinJobs(details, placements)
}

func joinJobs(details, placements []byte) (rows []Row, err error) {
	running, err := parsePlacements(placements)
	const start = "<JB_job_number>"
	for _, job := range bytes.Split(details, []byte(start))[1:] {
		row, tasksWait, parseError := parseJob(append([]byte(start), job...))
		err = errors.Join(err, parseError)
		started := map[string]bool{}
		for _, part := range running[row.Number] {
			placed := row
			placed.Tasks, placed.Queue, placed.Host, placed.Master, placed.State = part.Tasks, part.Queue, part.Host, part.Master, part.State
			placed.Started = part.Started
			placed.Slots = grantedSlots(running[row.Number], part.Tasks, row.Slots)
			rows = append(rows, placed)
			started[part.Tasks] = true
		}
		if len(started) == 0 || tasksWait {
			rows = append(rows, row)
		}
		if row.InError() && lastTaskWaits(job) {
			row.State = "qw"
			rows = append(rows, row)
		}
	}
	return rows, err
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

// parseJob returns the row that a job has while it waits, and whether it is an array with tasks that do.
func parseJob(job []byte) (row Row, tasksWait bool, err error) {
	row = Row{Master: true, State: "qw", lacksDefaults: true}
	sets, err := parseRequests(job)
	for _, set := range sets {
		for _, r := range set.Requests {
			row.Items = append(row.Items, Item{set.Scope, r.Name, r.Value})
		}
		for _, r := range set.Soft {
			row.Soft = append(row.Soft, r.Name)
		}
		for _, queue := range set.Queues.List {
			if set.Scope == site.AllTasks {
				row.Queues = append(row.Queues, queue.Name)
			}
		}
	}
	err = errors.Join(err,
		decode(element(job, "JB_job_number"), &row.Number),
		decode(element(job, "JB_owner"), &row.Owner),
		decode(element(job, "JB_pe"), &row.Environment),
		decode(element(element(job, "JB_pe_range"), "RN_min"), &row.Slots),
	)
	row.Slots = max(row.Slots, 1)
	failed := element(job, "QIM_message") != nil
	if failed {
		row.State = "Eqw"
	}
	return row, lastTaskWaits(job) || failed && bytes.Count(job, []byte("<JAT_task_number>")) > 1, err
}

// lastTaskWaits reports whether the job is an array whose last task has never started. Tasks start in order.
func lastTaskWaits(job []byte) bool {
	var tasks struct {
		First int `xml:"task_id_range>RN_min"`
		Last  int `xml:"task_id_range>RN_max"`
		Step  int `xml:"task_id_range>RN_step"`
	}
	_ = decode(element(job, "JB_ja_structure"), &tasks) // without it, the job is no array
	last := tasks.Last - (tasks.Last-tasks.First)%max(tasks.Step, 1)
	return tasks.Last > tasks.First && !bytes.Contains(job, []byte("<JAT_task_number>"+strconv.Itoa(last)+"<"))
}

// parsePlacements reads the output of "qhost -xml -j" into the rows of each job.
func parsePlacements(document []byte) (map[int][]Row, error) {
	var listing struct {
		Jobs []struct {
			Number int          `xml:"name,attr"`
			Values []namedValue `xml:"jobvalue"`
		} `xml:"host>job"`
	}
	err := decode(document, &listing)
	rows := map[int][]Row{}
	for _, job := range listing.Jobs {
		row := Row{Master: true}
		for _, v := range job.Values {
			switch v.Name {
			case "qinstance_name":
				row.Queue, row.Host, _ = strings.Cut(v.Value, "@")
			case "job_state":
				row.State = v.Value
			case "start_time":
				row.Started = parseTime(v.Value)
			case "taskid":
				row.Tasks = v.Value
			case "pe_master":
				row.Master = v.Value != "SLAVE"
			}
		}
		rows[job.Number] = append(rows[job.Number], row)
	}
	return rows, err
}
