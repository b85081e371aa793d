package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func writePolicy(t testing.TB, c *testcell.Cell, content string) {
	must(t, os.WriteFile(filepath.Join(c.Dir, "root/default/common/gpusensor.yaml"), []byte(content), 0o644))
}

// policyCell has the queues and projects, with the example as its policy.
func policyCell(t testing.TB, example, queues, projects string) *testcell.Cell {
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	// Unlike resident memory, address space is limited on every flavour.
	writePolicy(t, c, strings.ReplaceAll(readFile(t, repository, "examples", example), "h_rss", "h_vmem"))
	c.Master.Run(fmt.Sprintf(`for name in %s; do
			qconf -sq all.q | sed "s/^qname.*/qname $name/" >queue
			qconf -Aq queue
		done
		for name in %s; do
			printf '%%s %%s\n' name $name oticket 0 fshare 0 acl NONE xacl NONE >project
			qconf -Aprj project
		done`, queues, projects))
	return c
}

// accepted submits a job on hold and returns what qmaster stored.
func accepted(host *testcell.Host, options string) string {
	return host.Run("qstat -j $(qsub -terse -h -b y " + options + " true) | tr -s ' \t' ' '")
}

const drmaaClient = `#include <stdio.h>
#include <drmaa.h>
int main(int argc, char **argv) {
  char error[1024] = "", id[64] = "";
  drmaa_job_template_t *job;
  int failed = drmaa_init(NULL, error, sizeof error) || drmaa_allocate_job_template(&job, error, sizeof error) ||
    drmaa_set_attribute(job, DRMAA_REMOTE_COMMAND, "true", error, sizeof error) ||
    drmaa_set_attribute(job, DRMAA_NATIVE_SPECIFICATION, argv[1], error, sizeof error) ||
    drmaa_run_job(id, sizeof id, job, error, sizeof error);
  puts(failed ? error : id);
  drmaa_exit(error, sizeof error);
  return failed;
}`

// buildDRMAAClient makes ./drmaa, which submits a job with the options that it is given.
func buildDRMAAClient(c *testcell.Cell) {
	headers, libraries := "/usr/lib/gridengine-drmaa/include", "/usr/lib/gridengine-drmaa/lib"
	if tree := os.Getenv("GRID_ENGINE_TREE"); tree != "" {
		headers, libraries = tree+"/include", "$SGE_ROOT/lib/$SGE_ARCH"
	}
	source := c.Write("drmaa.c", drmaaClient)
	c.Master.Run(fmt.Sprintf("cc -o drmaa -I%s %s %s/libdrmaa.so -Wl,-rpath,%[3]s", headers, source, libraries))
}

func TestMemoryCapPolicy(t *testing.T) {
	t.Parallel()
	c := policyCell(t, "policy-memory-cap.yaml", "gpu.q batch.q", "")
	alice := c.Master.As("alice")
	before := c.Master.Run(wholeConfiguration)
	wantText(t, c.Master.Run("gpusensor setup --policy"), "link "+c.Dir+"/bin/gpusensor-jsv", "qalter")

	const refusal = "gpu.q allows at most 10G of memory a job; this job asks for 96G. batch.q would take it: add -q batch.q"
	for _, client := range []string{"qsub -b y", "qrsh", "qsub -w v -jsv $CELL/bin/gpusensor-jsv -b y"} {
		wantFailure(t, alice, client+" -q gpu.q -l gpu=1,h_vmem=96G true", 1, refusal)
	}
	wantText(t, c.Master.Syslog(), "of alice (-l gpu=1,h_vmem=96G -q gpu.q) by queues.gpu.q.max_memory")
	wantText(t, accepted(alice, "-l gpu=1,h_vmem=96G"), "hard_queue_list: batch.q\n")
	wantText(t, accepted(alice, "-l gpu=1"), "gpu=1,h_vmem=2G", "hard_queue_list: batch.q,gpu.q")
	wantNoText(t, accepted(alice, "-q all.q"), "h_vmem")
	wantEqual(t, alice.Run("qrsh -now n 'echo $QUEUE $(ulimit -v)'"), "batch.q 2097152")

	buildDRMAAClient(c)
	wantFailure(t, alice, "./drmaa '-q gpu.q -l gpu=1,h_vmem=96G'", 1, refusal)
	wantText(t, alice.Run("qstat -j $(./drmaa '-h -w n -l h_vmem=20G')"), "batch.q")

	// The job after a forging one gets its own verdict, whichever of qmaster's threads takes it.
	wantEqual(t, alice.Run(`for i in {1..40}; do
			qsub -h -b y true $'x\nPARAM N a\nPARAM q_hard all.q\nBEGIN\nSTART\nPARAM N b\nPARAM q_hard all.q\nBEGIN\nQUIT' >/dev/null 2>&1 || true
			for j in 1 2; do qsub -q gpu.q -b y true 2>&1 || true; done
		done | grep -c 'only for jobs that use a GPU'`), "80")
	wantText(t, alice.Run(`qstat -j $(qsub -terse -h -b y python3 -c $'import os\nprint("\xe9")')`), "batch.q")

	writePolicy(t, c, "version: 1\npolicy:\n  blocked_users: [alice]\n  queues: oops\n")
	wantText(t, accepted(alice, ""), "batch.q")
	wantText(t, c.Master.Syslog(), "the last good policy stays in force", "gpusensor.yaml:4")
	writePolicy(t, c, "version: 1\npolicy:\n  blocked_users: [alice]\n")
	wantFailure(t, alice, "qsub -q all.q -b y true", 1, "alice may not submit")

	writePolicy(t, c, "")
	awaitFinding(t, c.Master, "the JSV is installed, but the configuration has no policy")
	wantFailure(t, alice, "qsub -w v -jsv $CELL/bin/gpusensor-jsv -b y true", 1, "gpusensor.yaml has no policy")

	c.Master.Run("qdel -u '*' >/dev/null; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestPolicyKeepsAComplexsOwnDefault(t *testing.T) {
	t.Parallel()
	c := policyCell(t, "policy-memory-cap.yaml", "small.q", "")
	writePolicy(t, c, "version: 1\npolicy: {memory_complex: h_vmem, queues: {all.q: {max_memory: 10G}, small.q: {max_memory: 1G}}}")
	c.Master.Run(addComplexes("h_vmem h_vmem MEMORY <= YES YES 2G 0") + "gpusensor setup --policy")
	alice := c.Master.As("alice")
	wantNoText(t, accepted(alice, "-q all.q"), "h_vmem")
	wantText(t, accepted(alice, "-q small.q"), "h_vmem=1G")
}

func TestCampusPolicy(t *testing.T) {
	t.Parallel()
	c := policyCell(t, "policy-campus.yaml", "small.q bigmem.q t4.q l40s.q h100.q", "interactive twoday sevenday")
	alice := c.Master.As("alice")
	wantFailure(t, c.Master, `qconf -dprj twoday
		qconf -mattr queue rerun TRUE t4.q
		gpusensor setup --policy`, 1, "project twoday", "rerun FALSE t4.q")
	c.Master.Run("sed -i s/sevenday/twoday/ project; qconf -Aprj project; qconf -mattr queue rerun FALSE t4.q")
	c.Master.Run("gpusensor setup --policy --queue t4.q,l40s.q,h100.q")

	wantText(t, accepted(alice, "-m e"), "h_rt=3600,mem_free=4G", "hard_queue_list: l40s.q,small.q,t4.q",
		"project: interactive", "alice@example.edu")
	wantText(t, accepted(alice, "-l h_rt=30:0:0 -pe smp 2-"),
		"hard_queue_list: small.q\n", "project: twoday", "range: 2-48")
	wantText(t, accepted(alice, "-l mf=500G,h_rt=100::"), "hard_queue_list: bigmem.q\n", "project: sevenday")
	c.Master.Run(setValues("node01", "cuda.model=NVIDIA_L40S"))
	wantText(t, accepted(alice, "-l gpu=2,cuda.model='*l40s*|*t4',cuda.mem=40G"),
		"hard_queue_list: l40s.q\n", "project: twoday", "smp range: 8", "mem_free=64G")
	c.Master.Run(setValues("node01", "cuda.model=NVIDIA_H100_80GB_HBM3"))
	for options, refusal := range map[string]string{
		"-q t4.q -l h_rt=5:0:0":              "4:00:00 of run time without a GPU; this job asks for 5:00:00. small.q would take it",
		"-q 'h*@node01' -l gpu=1 -pe smp 21": "at most 20 slots with 1 GPU",
		"-l cuda.model='*h100*'":             "h100.q is only for jobs that use a GPU; this job asks for none. Add -l gpu=1",
		"-l gpu=9":                           "at most 8 GPUs",
		"-l gpu=0.5":                         "whole number",
		"-l gpu=1,cuda.model='*a100*'":       "No host can give",
		"-l gpu=1,cuda.model=h100":           "Use -l gpu=1,cuda.model='*h100*'",
		"-l gpu=1,cuda.mem=80":               "Use -l gpu=1,cuda.mem=80G",
		"-l cuda.mem=80G":                    "-l gpu=1",
		"-l gpu=6,cuda.model='*h100*'":       "Use -l gpu=4,cuda.model='*h100*'",
		"-P interactive -l h_rt=1:0:0,gpu=2": "use -P twoday",
	} {
		wantFailure(t, alice, "qsub "+options+" -b y true", 1, refusal)
	}
	granted := alice.Run("qrsh -now n -l gpu=1,mf=100M,cuda.model='*h100*' 'echo $QUEUE $SGE_GPU $NSLOTS'")
	wantEqual(t, granted, "h100.q 0 4")
	wantText(t, alice.Run("qrsh -now n -l mf=100M 'qstat -j $JOB_ID | grep resource_list'"), "h_rt=7200")

	c.Master.Run("qrsub -u alice -d 600 -q all.q")
	wantEqual(t, alice.Run("qrsh -now n -ar 1 -l h_rt=60 'echo $QUEUE'"), "all.q")
	wantNoText(t, accepted(alice, "-ar 1 -w n"), "h_rt", "hard_queue_list")
	wantFailure(t, alice, "qsub -ar 1 -w n -l mf=2048G -b y true", 1, "reservation 1 allows at most 1T")

	wantText(t, alice.Run("gpusensor limits"), "h100.q", "with 2", "≤ 300G", "sevenday", "-M alice@example.edu")
	wantText(t, alice.Run("gpusensor limits --json"), `"user": "alice"`, `"max_runtime": 604800`)
	campus := readFile(t, repository, "examples/policy-campus.yaml")
	writePolicy(t, c, strings.Replace(campus, "enabled: false", "enabled: true", 1))
	wantFailure(t, alice, "qsub -q all.q -b y true", 1, "closed for maintenance")
	wantText(t, alice.Run("gpusensor limits"), "No jobs are taken")
	wantText(t, accepted(c.Master, ""), "owner: root")
}
