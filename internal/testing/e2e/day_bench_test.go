package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// compressed is how long an hour of the replayed day takes.
const compressed = 15 * time.Second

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
				job.request += fmt.Sprintf(",h_rt=%.0f", 1.3*job.length*compressed.Seconds()+10)
			}
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b dayJob) int { return cmp.Compare(a.at, b.at) })
	return jobs
}

// BenchmarkBusyDay replays many days, since chance can double the figures of one. It logs each day's, and
// reports their means.
func BenchmarkBusyDay(b *testing.B) {
	const days, atOnce = 96, 24
	means := map[string]float64{}
	for first := 1; first <= days; first += atOnce {
		b.Run(fmt.Sprint("from day ", first), func(b *testing.B) {
			for unit, sum := range replayDays(b, first, atOnce) {
				means[unit] += sum / days
			}
		})
	}
	b.Run("mean", func(b *testing.B) {
		for unit, mean := range means {
			b.ReportMetric(mean, unit)
		}
	})
}

// replayDays runs each on two cells with four H100s in one host and two T4s in another. Both have had plain
// setup, and one then loses the JSV that places jobs. It returns the sums of their figures.
func replayDays(b *testing.B, first, days int) map[string]float64 {
	b.Helper()
	placed, unplaced := make([]*testcell.Cell, days), make([]*testcell.Cell, days)
	for day := range days {
		placed[day], unplaced[day] = dayCell(b), dayCell(b)
		unplaced[day].Master.Run(editGlobal("jsv_url", "none"))
	}
	for day := range days {
		var script strings.Builder
		for _, job := range seededDay(uint64(first + day)) {
			fmt.Fprintf(&script,
				"(sleep %.1f; qsub -cwd -j y -o /dev/null -t 1-%d -l %s timed %s %d $(date +%%s.%%N) %.1f) &\n",
				job.at*compressed.Seconds(), job.tasks, job.request,
				job.kind, job.cards, job.length*compressed.Seconds())
		}
		for _, c := range []*testcell.Cell{placed[day], unplaced[day]} {
			c.Master.Run(c.Write("day", "#!/bin/bash\n"+script.String()+"wait; touch submitted\n") + " >day.log 2>&1 &")
		}
	}
	sums := map[string]float64{}
	for day := range days {
		before, after := figuresOfDay(b, unplaced[day]), figuresOfDay(b, placed[day])
		line := fmt.Sprint("day ", first+day)
		for _, unit := range slices.Sorted(maps.Keys(before)) {
			line += fmt.Sprintf("; %s %.2f to %.2f", unit, before[unit], after[unit])
			sums["unplaced-"+unit] += before[unit]
			sums["placed-"+unit] += after[unit]
		}
		fmt.Println(line) // the log of a benchmark is cut after ten lines
	}
	return sums
}

// dayCell has the scheduler's own times compressed as the day's are.
func dayCell(b *testing.B) *testcell.Cell {
	b.Helper()
	c := testcell.Start(b, program, 2)
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	c.Nodes[1].GPUs.Fill(2, testdriver.T4)
	c.Master.Run(installersWeights)
	c.Master.Run(fmt.Sprintf(`gpusensor setup
		qconf -ssconf | awk '$1 == "weight_waiting_time" { $2 *= %d } $1 == "params" { $2 = "DURATION_OFFSET=1" } 1' >s
		qconf -Msconf s`, time.Hour/compressed) + "\n" + editGlobal("load_report_time", "00:00:10"))
	c.Write("timed", `start=$(date +%s.%N); sleep $4; echo $1 $2 $3 $start $(date +%s.%N) >>runs`+"\n")
	return c
}

// figuresOfDay waits for its end, and returns them by their units. The use of the cards is that between
// the first submission and the last end.
func figuresOfDay(b *testing.B, c *testcell.Cell) map[string]float64 {
	b.Helper()
	for c.Master.Run(`[ -e submitted ] && [ -z "$(qstat)" ] || echo busy`) != "" {
		time.Sleep(5 * time.Second)
	}
	waits, first, last, held := map[string][]float64{}, math.Inf(1), 0.0, 0.0
	for line := range strings.Lines(c.Master.Run("cat runs")) {
		var kind string
		var cards, submitted, start, end float64
		_, err := fmt.Sscan(line, &kind, &cards, &submitted, &start, &end)
		must(b, err)
		waits[kind] = append(waits[kind], (start-submitted)/compressed.Seconds())
		first, last, held = min(first, submitted), max(last, end), held+cards*(end-start)
	}
	mean := func(values []float64) (mean float64) {
		for _, value := range values {
			mean += value / float64(len(values))
		}
		return mean
	}
	return map[string]float64{
		"longest-h-for-4-cards": slices.Max(waits["four"]), "mean-h-for-80G": mean(waits["large"]),
		"mean-h-for-any": mean(waits["any"]), "%-use": 100 * held / 6 / (last - first),
	}
}
