package accounting

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

// JobReport is what one job, or one task of an array, did with its GPUs.
type JobReport struct {
	Version int    `json:"version"`
	Job     int    `json:"job"`
	Task    int    `json:"task,omitempty"`
	User    string `json:"user"`
	usage.Labels
	Running bool    `json:"running"`
	Total   Amounts `json:"total"`
	// Runs has a record for each task, host and restart.
	Runs []usage.Record `json:"runs"`
	// Older counts the records of earlier jobs that had the same number.
	Older  int      `json:"older_records,omitempty"`
	Advice []Advice `json:"advice"`
	Caveats
}

// NewJobReport takes the records with the job's number, and reports whether any is of the task.
// Grid Engine's numbers start again at some point, so the job is the latest that had this one.
// With a nil price the report has no charge.
func NewJobReport(
	id spool.JobID, records []usage.Record, choices Choices, price *Price,
) (report JobReport, found bool) {
	slices.SortFunc(records, func(a, b usage.Record) int { return b.Start.Compare(a.Start) })
	report = JobReport{Version: 1, Job: id.Number, Task: id.Task}
	var sum total
	var latest lifetime
	for i := range records {
		r := &records[i]
		if i == 0 {
			latest = lifetimeOf(r)
		}
		if r.User != records[0].User || !latest.isSameJob(lifetimeOf(r)) {
			report.Older++
			continue
		}
		if latest = latest.with(lifetimeOf(r)); !isOf(r, id) {
			continue
		}
		if report.Name == "" {
			report.User, report.Labels = r.User, r.Labels
		}
		report.Hosts = max(report.Hosts, r.Hosts)
		report.Runs, report.Running = append(report.Runs, *r), report.Running || r.Running
		sum.addRecord(r, price)
	}
	if report.Runs == nil {
		return report, false
	}
	slices.SortFunc(report.Runs, inOrder)
	report.Array = report.Array || report.Runs[len(report.Runs)-1].Task > 1 // version 1 does not say
	report.Total = sum.amounts(price)
	report.Advice = report.advise(choices)
	return report, true
}

// IsComplete reports whether no other host can have a record of the job. One whose last run went
// wrong may have been started again elsewhere.
func (j JobReport) IsComplete() bool {
	last := slices.MaxFunc(j.Runs, func(a, b usage.Record) int { return a.Start.Compare(b.Start) })
	return !j.Array && !j.Parallel && !j.Running && !last.CutShort && last.Incidents == nil
}

func inOrder(a, b usage.Record) int {
	return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Host, b.Host), a.Start.Compare(b.Start))
}

// MaxRuns is the most runs that Text shows unless it is to show all.
const MaxRuns = 8

// Text returns the report for a terminal. Of many runs it shows those that fared worst.
func (j JobReport) Text(all, colored bool) string {
	var out strings.Builder
	out.WriteString(j.heading() + "\n")
	runs := j.Runs
	if !all && len(runs) > MaxRuns {
		runs = slices.Clone(runs)
		slices.SortStableFunc(runs, func(a, b usage.Record) int { return cmp.Compare(health(a), health(b)) })
		runs = slices.SortedFunc(slices.Values(runs[:MaxRuns]), inOrder)
	}
	for _, r := range runs {
		if out.WriteString("\n" + j.runHeading(r) + "\n"); !r.NoTask {
			out.WriteString(cardTables(r))
		}
	}
	if len(runs) < len(j.Runs) {
		fmt.Fprintf(&out, "\nThese are the %d of %d runs that failed or used their GPUs least; --all shows every one.\n",
			len(runs), len(j.Runs))
	}
	if j.Older > 0 {
		fmt.Fprintf(&out, "\nLeft out: %s of an earlier job with this number.\n", text.Count(j.Older, "record"))
	}
	if len(j.Advice) > 0 {
		out.WriteString("\n")
	}
	for _, advice := range j.Advice {
		line := text.Line(advice.Text)
		if colored && advice.Kind == failed {
			line = text.Red.Paint(line)
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// health is lowest for a run that went wrong, and else its utilisation. It is highest where that is unknown.
func health(r usage.Record) float64 {
	if r.Incidents != nil || r.EndedIdle != "" || r.CutShort || isStale(r) {
		return -1
	}
	var sum total
	if sum.addRecord(&r, nil); sum.sampledSeconds == 0 {
		return 101
	}
	return 100 - 100*sum.idleShare()
}

func (j JobReport) heading() string {
	line := fmt.Sprint("Job ", j.Job)
	if j.Task != 0 {
		line += fmt.Sprint(".", j.Task)
	}
	if j.Name != "" {
		line += " (" + text.Cut(j.Name, 40) + ")"
	}
	line += " of " + j.User
	if j.Project != "" {
		line += ", project " + j.Project
	}
	if j.Queue != "" {
		line += ", queue " + j.Queue
	}
	figures := []string{hours(j.Total.GPUSeconds) + j.tense(" GPU hours", " GPU hours so far")}
	if j.Total.showsCharge() {
		figures = append(figures, "charged as "+hours(*j.Total.Charged))
	}
	if j.Total.Idle != nil {
		figures = append(figures, percent(*j.Total.Idle)+" idle")
	}
	if j.Total.Energy != nil {
		figures = append(figures, energy(*j.Total.Energy))
	}
	return text.Line(line + ": " + strings.Join(figures, ", "))
}

// place names a run, such as "task 3 on node07".
func (j JobReport) place(r usage.Record) string {
	if j.Array {
		return fmt.Sprintf("task %d on %s", r.Task, r.Host)
	}
	return r.Host
}

func (j JobReport) runHeading(r usage.Record) string {
	var kinds []string
	for i := range r.GPUs {
		if kind := cmp.Or(r.GPUs[i].Kind(), "GPU"); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	if r.NoTask {
		kinds = []string{r.Held() + " without a task"}
	}
	when := fmt.Sprintf("from %s for %s", minute(r.Start), span(r.Seconds))
	if isStale(r) {
		when = fmt.Sprintf("from %s, last seen running at %s", minute(r.Start), minute(r.End()))
	} else if r.Running {
		when = fmt.Sprintf("running since %s, for %s as of %s",
			minute(r.Start), span(r.Seconds), r.End().Local().Format("15:04"))
	}
	return text.Line(fmt.Sprintf("%s: %s, %s", j.place(r), strings.Join(kinds, " and "), when))
}

// cardTables has a second table for the parts of cards whose own utilisation the driver does not tell.
func cardTables(r usage.Record) string {
	whole := text.NewTable("GPU", "UTILISATION", "MEAN", "PEAK MEMORY", "ENERGY")
	parts := text.NewTable("GPU", "MEMORY IN USE", "NOT IDLE", "PEAK MEMORY")
	addWhole := func(index, history, peak string, f usage.Figures) {
		whole.Add(index, history, optional(f.MeanUtilization, "-", percent), peak, optional(f.Energy, "-", energy))
	}
	var indices []string
	for _, g := range r.GPUs {
		index, peak := strconv.Itoa(g.Index), optional(g.PeakMemory, "-", size)
		if g.Memory > 0 {
			peak += " of " + size(float64(g.Memory))
		}
		switch {
		case r.Version == 1:
			indices = append(indices, index)
		case g.HasUtilization():
			addWhole(index, plot(g.History), peak, g.Figures)
		case g.Samples == 0:
			parts.Add(index, plot(g.History), "-", peak)
		default:
			parts.Add(index, plot(g.History), percent(100*float64(g.BusySamples)/float64(g.Samples)), peak)
		}
	}
	if indices != nil {
		addWhole(strings.Join(indices, ","), "not recorded", optional(r.PeakMemory, "-", syntax.Size), r.Figures)
	}
	switch countGPUs(&r, (*usage.GPU).HasUtilization) {
	case len(r.GPUs):
		return whole.String()
	case 0:
		return parts.String()
	}
	return whole.String() + parts.String()
}

// plot draws "_" for 0, a bar for more, and "·" where there was no reading.
func plot(history usage.History) string {
	bars := []rune("_▁▂▃▄▅▆▇█")
	var line []rune
	for _, point := range history.Points() {
		if point == nil {
			line = append(line, '·')
		} else {
			line = append(line, bars[(*point*8+99)/100])
		}
	}
	return cmp.Or(string(line), "not sampled")
}
