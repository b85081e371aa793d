package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/testing/testcell"
)

// transcript has five jobs as qmaster sends them. The campus policy corrects four and refuses one.
func transcript() (text string) {
	for i, request := range []string{
		"",
		"l_hard gpu=1",
		"l_hard gpu=2,h_rt=86400,mem_free=64G,cuda.model=*h100*\nPARAM pe_name smp\nPARAM pe_min 8\nPARAM pe_max 8",
		"l_hard h_rt=7200,mem_free=500G",
		"l_hard h_rt=86400\nPARAM q_hard t4.q",
	} {
		text += fmt.Sprintf("START\nPARAM VERSION 1.0\nPARAM CONTEXT server\nPARAM CLIENT qmaster\n"+
			"PARAM USER alice\nPARAM GROUP alice\n"+
			"PARAM JOB_ID %d\nPARAM CMDNAME job.sh\nPARAM CMDARGS 0\n"+
			"PARAM A sge\nPARAM M alice@master\nPARAM N job.sh\n", i+1)
		if request != "" {
			text += "PARAM " + request + "\n"
		}
		text += "BEGIN\n"
	}
	return text
}

// verify feeds a verifier that many jobs, calls after for each result, and returns jobs a second.
func verify(b *testing.B, command *exec.Cmd, jobs int, after func(results int)) float64 {
	in, err := command.StdinPipe()
	must(b, err)
	out, err := command.StdoutPipe()
	must(b, err)
	start := time.Now()
	must(b, command.Start())
	go func() {
		batch := strings.Repeat(transcript(), 20)
		for range jobs / 100 {
			_, _ = io.WriteString(in, batch)
		}
	}()
	results := 0
	for lines := bufio.NewScanner(out); results < jobs && lines.Scan(); {
		if bytes.HasPrefix(lines.Bytes(), []byte("RESULT")) {
			results++
			after(results)
		}
	}
	rate := float64(jobs) / time.Since(start).Seconds()
	wantEqual(b, results, jobs)
	_ = in.Close()
	must(b, command.Wait())
	return rate
}

func BenchmarkJSV(b *testing.B) {
	shipped := testcell.Unpacked(b, "gridengine") + "/usr/share/gridengine"
	campus := func() *exec.Cmd {
		return exec.Command(program, "jsv", "--config", repository+"/examples/policy-campus.yaml")
	}
	var theirRates, ourRates []float64
	for range 7 {
		perl := exec.Command("perl", shipped+"/util/resources/jsv/jsv.pl")
		perl.Env = []string{"SGE_ROOT=" + shipped}
		theirRates = append(theirRates, verify(b, perl, 30_000, func(int) {}))
		ourRates = append(ourRates, verify(b, campus(), 30_000, func(int) {}))
	}
	theirs, ours := median(theirRates), median(ourRates)

	command := campus()
	verify(b, command, 1_000_000, func(results int) {
		if results == 100_000 || results == 1_000_000 {
			b.ReportMetric(residentMiB(b, command.Process.Pid), fmt.Sprintf("MiB@%d", results))
		}
	})
	b.ReportMetric(theirs, "perl-jobs/s")
	b.ReportMetric(ours, "jobs/s")
	b.ReportMetric(ours/theirs, "×perl")
}

func BenchmarkClientJSV(b *testing.B) {
	c := policyCell(b, "policy-campus.yaml", "small.q bigmem.q t4.q l40s.q h100.q", "interactive")
	c.Master.Run("ln -s gpusensor $CELL/bin/gpusensor-jsv")
	milliseconds := func(options string) float64 {
		return medianOfMicroseconds(c.Master.Run(`for i in {1..101}; do
				start=${EPOCHREALTIME/./}
				qsub -h -b y ` + options + ` true >/dev/null
				echo $((${EPOCHREALTIME/./} - start))
			done`))
	}
	// qsub itself is slow to start and stop any verifier, so one that does nothing is the baseline.
	idle := c.Write("idle", "#!/bin/sh\nwhile read -r line; do "+
		"case $line in START) echo STARTED;; BEGIN) echo RESULT STATE ACCEPT;; QUIT) exit;; esac; done\n")
	b.ReportMetric(milliseconds(""), "ms/no-JSV")
	b.ReportMetric(milliseconds("-jsv "+idle), "ms/idle-JSV")
	b.ReportMetric(milliseconds("-jsv $CELL/bin/gpusensor-jsv"), "ms/gpusensor")
	b.ReportMetric(medianMilliseconds(b, func() *exec.Cmd {
		command := exec.Command(program, "jsv", "--config", repository+"/examples/policy-campus.yaml")
		command.Stdin = strings.NewReader(transcript())
		return command
	}), "ms/process")
}

// BenchmarkJSVInACell has the JSV hold each job against a cluster too. It leaves out the start, in which that is read.
func BenchmarkJSVInACell(b *testing.B) {
	shipped := testcell.Unpacked(b, "gridengine") + "/usr/share/gridengine"
	c := policyCell(b, "policy-campus.yaml", "small.q bigmem.q t4.q l40s.q h100.q", "")
	c.Master.Run("gpusensor setup")
	scripts := map[string]string{
		"perl":   "env SGE_ROOT=" + shipped + " perl " + shipped + "/util/resources/jsv/jsv.pl",
		"policy": "gpusensor jsv", "plain": "gpusensor jsv --policy=false",
	}
	rates := map[string][]float64{}
	for range 7 {
		for name, script := range scripts {
			const warmUp, jobs = 1000, 30_000
			var start time.Time
			withoutSyslog := "exec unshare --mount sh -c 'mount --bind /dev/null /dev/log; exec " + script + "'"
			verify(b, c.Master.Command(b.Context(), withoutSyslog), warmUp+jobs, func(results int) {
				switch results {
				case warmUp:
					start = time.Now()
				case warmUp + jobs:
					rates[name] = append(rates[name], jobs/time.Since(start).Seconds())
				}
			})
		}
	}
	for _, name := range []string{"policy", "plain"} {
		b.ReportMetric(median(rates[name])/median(rates["perl"]), name+"-×perl")
	}
}
