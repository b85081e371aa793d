package e2e

import (
	"strconv"
	"strings"
	"testing"
)

// launchTimes logs the microseconds from each command's start until its last rank runs, and until it has ended.
// The first round, in which the other host chooses its cards, does not count.
const launchTimes = `#!/bin/bash
PATH=$SGE_BINARY_PATH:$SGE_O_PATH
other=$(awk 'NR == 2 { print $1 }' $PE_HOSTFILE)
measure() {
	start=${EPOCHREALTIME/./}
	last=$("${@:2}" /bin/date +%s%6N | sort -n | tail -n 1)
	((round == 0)) || echo $1 $((last - start)) $((${EPOCHREALTIME/./} - start))
	sleep 0.$((RANDOM % 10))
}
for round in {0..21}; do
	measure qrsh qrsh -inherit $other
	measure launch gpusensor launch
	measure mpirun mpirun --mca orte_tmpdir_base /run/jobs --map-by ppr:4:node --bind-to none gpusensor exec
done
`

// BenchmarkLaunch starts 8 ranks on two hosts, in turns with one bare task on the other host and with Open MPI.
func BenchmarkLaunch(b *testing.B) {
	c := gpuCell(b, "", 4, 4)
	c.Write("times", launchTimes)
	id := submit(c.Master.As("alice"), "-pe gpus 8 times")
	c.Master.Run("while qstat -j " + id + " >/dev/null 2>&1; do sleep 5; done")
	started, ended := map[string][]float64{}, map[string][]float64{}
	for line := range strings.Lines(c.Master.Run("cat out." + id)) {
		fields := strings.Fields(line)
		for i, times := range []map[string][]float64{started, ended} {
			microseconds, err := strconv.ParseFloat(fields[i+1], 64)
			if err != nil || microseconds < 0 {
				b.Fatal(line)
			}
			times[fields[0]] = append(times[fields[0]], microseconds/1000)
		}
	}
	for name := range started {
		b.ReportMetric(median(started[name]), "ms/"+name+"-started")
		b.ReportMetric(median(ended[name]), "ms/"+name+"-ended")
	}
	b.ReportMetric(median(started["launch"])/median(started["qrsh"]), "launch/qrsh")
}
