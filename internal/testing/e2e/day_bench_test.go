package e2e

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// dayHour is how long an hour of the replayed day takes.
const dayHour = 15 * time.Second

// dayJob is one submission. Its times are in hours.
type dayJob struct {
	kind, request string
	cards, tasks  int
	at, length    float64
}

// seededDay returns a day on which six cards are asked for about four fifths of their time, by long
// jobs and arrays that take any card, by jobs that need 80G, and by jobs for four cards. Half of them give an h_rt.
func seededDay(seed uint64) (jobs []dayJob) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, group := range []struct {
		count             int
		job               dayJob
		shortest, longest float64
	}{
		{6, dayJob{kind: "any", request: "gpu=1", cards: 1, tasks: 1}, 4, 8},
		{2, dayJob{kind: "any", request: "gpu=1", cards: 1, tasks: 28}, 0.5, 1},
		{10, dayJob{kind: "large", request: "gpu=1,cuda.mem=80G", cards: 1, tasks: 1}, 1, 3},
		{3, dayJob{kind: "four", request: "gpu=4", cards: 4, tasks: 1}, 0.5, 1.5},
	} {
		for range group.count {
			job := group.job
			job.at, job.length = 20*random.Float64(), group.shortest+(group.longest-group.shortest)*random.Float64()
			if random.IntN(2) == 0 {
				job.request += fmt.Sprintf(",h_rt=%.0f", 1.3*job.length*dayHour.Seconds()+10)
			}
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b dayJob) int { return cmp.Compare(a.at, b.at) })
	return jobs
}

// BenchmarkBusyDay replays one day on two cells at once, each with four H100s in one host and two
// T4s in another. Both have had plain setup, and the second then loses the JSV that places jobs.
func BenchmarkBusyDay(b *testing.B) {
	cells := map[string]*testcell.Cell{"placed": nil, "unplaced": nil}
	for name := range cells {
		c := testcell.Start(b, program, 2)
		c.Nodes[0].GPUs.Fill(4, testdriver.H100)
		c.Nodes[1].GPUs.Fill(2, testdriver.T4)
		c.Master.Run("gpusensor setup")
		c.Write("timed", `start=$(date +%s.%N); sleep $4; echo $1 $2 $3 $start $(date +%s.%N) >>runs`+"\n")
		cells[name] = c
	}
	cells["unplaced"].Master.Run(editGlobal("jsv_url", "none"))

	var script strings.Builder
	for _, job := range seededDay(1) {
		fmt.Fprintf(&script, "(sleep %.1f; qsub -cwd -j y -o /dev/null -t 1-%d -l %s timed %s %d $(date +%%s.%%N) %.1f) &\n",
			job.at*dayHour.Seconds(), job.tasks, job.request, job.kind, job.cards, job.length*dayHour.Seconds())
	}
	for _, c := range cells {
		c.Master.Run(c.Write("day", "#!/bin/bash\n"+script.String()+"wait; touch submitted\n") + " >day.log 2>&1 &")
	}
	for name, c := range cells {
		for c.Master.Run(`[ -e submitted ] && [ -z "$(qstat)" ] || echo busy`) != "" {
			time.Sleep(5 * time.Second)
		}
		reportDay(b, name, c.Master.Run("cat runs"))
	}
}

// reportDay takes a line for each run. The use of the cards is that between the first submission and the last end.
func reportDay(b *testing.B, name, runs string) {
	b.Helper()
	waits, first, last, held := map[string][]float64{}, math.Inf(1), 0.0, 0.0
	for line := range strings.Lines(runs) {
		var kind string
		var cards, submitted, start, end float64
		_, err := fmt.Sscan(line, &kind, &cards, &submitted, &start, &end)
		must(b, err)
		waits[kind] = append(waits[kind], (start-submitted)/dayHour.Seconds())
		first, last, held = min(first, submitted), max(last, end), held+cards*(end-start)
	}
	mean := func(values []float64) (mean float64) {
		for _, value := range values {
			mean += value / float64(len(values))
		}
		return mean
	}
	b.ReportMetric(slices.Max(waits["four"]), name+"-longest-h-for-4-cards")
	b.ReportMetric(mean(waits["large"]), name+"-mean-h-for-80G")
	b.ReportMetric(mean(waits["any"]), name+"-mean-h-for-any")
	b.ReportMetric(100*held/6/(last-first), name+"-%-use")
}
