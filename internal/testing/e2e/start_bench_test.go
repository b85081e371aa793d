package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// startScript logs how many microseconds have passed since execd made the job's directory.
const startScript = `#!/bin/bash
now=${EPOCHREALTIME/./}
made=$(stat -c %.6W $SGE_JOB_SPOOL_DIR)
echo $((now - ${made/./})) >>times
`

// Each site has node01 without gpusensor and node02 after plain setup. Jobs start on them in turns,
// so that whatever else the machine does slows both alike.
func BenchmarkStartOfAJobWithoutGPUs(b *testing.B) {
	const shepherd = "exec $SGE_ROOT/bin/$SGE_ARCH/sge_shepherd -bg"
	for _, site := range []struct{ name, entry, script string }{
		{name: "plain"},
		{"prolog", "prolog", "exit 0"},
		{"slow-prolog", "prolog", "sleep 0.3"},
		{"shepherd_cmd", "shepherd_cmd", shepherd},
	} {
		b.Run(site.name, func(b *testing.B) {
			c := testcell.Start(b, program, 2)
			if site.entry != "" {
				c.Master.Run(editGlobal(site.entry, c.Write("own", "#!/bin/sh\n"+site.script+"\n")))
			}
			equip(c, "--hosts node02", []int{0, 8})
			letExecdCatchUp(c)
			c.Write("start", startScript)
			var without, later []float64
			for range 21 {
				without = append(without, startTime(b, c, "node01"))
				later = append(later, startTime(b, c, "node02")-without[len(without)-1])
			}
			b.ReportMetric(median(without), "ms/without")
			b.ReportMetric(median(later), "ms/later")
		})
	}
}

// startTime returns the milliseconds that a job takes to start on the host.
func startTime(b *testing.B, c *testcell.Cell, host string) float64 {
	logged := c.Master.Run(fmt.Sprintf(`: >times
		qsub -l h=%s -cwd -o /dev/null -j y -b y -shell no $PWD/start >/dev/null
		until [ -s times ]; do sleep 0.7; done; cat times`, host))
	microseconds, err := strconv.ParseFloat(strings.TrimSpace(logged), 64)
	must(b, err)
	return microseconds / 1000
}
