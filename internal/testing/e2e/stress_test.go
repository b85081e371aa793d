package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// claimScript marks each of its GPUs as in use for a moment. It fails loudly on one that is.
const claimScript = `#!/bin/bash
cards=(${SGE_GPU//,/ })
[ ${#cards[@]} = "$1" ] || echo "WRONG COUNT: $1 but $SGE_GPU"
for card in "${cards[@]}"; do mkdir /run/jobs/claim.$card || echo "DOUBLE GRANT: $card"; done
sleep ${2:-0.2}
for card in "${cards[@]}"; do rmdir /run/jobs/claim.$card; done
echo ran
`

// toldOfDrop is how a job's owner is told that Grid Engine has dropped it.
const toldOfDrop = "Grid Engine has lost track of job "

// wantAllRan takes the output file of each JOB.TASK, and fails for one that has not printed "ran".
// No hook can keep Grid Engine from dropping a requeued job, so such a job must say that instead.
func wantAllRan(t *testing.T, c *testcell.Cell, outputs map[string]string) {
	t.Helper()
	ran := strings.Fields(c.Master.Run("grep -rlx ran out*"))
	dropped := 0
	for task, file := range outputs {
		if slices.Contains(ran, file) {
			continue
		}
		if dropped++; dropped > 2 {
			t.Errorf("job %s did not run, and %d such jobs are more than a rare race", task, dropped)
		}
		traces, _ := c.Master.Try(`cut -c 1-200 ` + file + ` || true
			grep -hwF ` + task + ` "$CELL"/spool/*/messages | cut -c 1-300`)
		if !strings.Contains(traces, toldOfDrop+task) || !strings.Contains(traces, "execd doesn't know this job") {
			t.Errorf("job %s did not run to its end:\n%s", task, traces)
		}
	}
}

// A qmaster that stands still for some reports makes the race certain.
func TestOwnerIsToldWhenGridEngineLosesARequeuedJob(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 1)
	node, alice := c.Nodes[0], c.Master.As("alice")
	epilog := c.Write("epilog", "#!/bin/sh\ntouch leaving; until [ -e go ]; do sleep 0.1; done\n")
	c.Master.Run(`qconf -drqs gpusensor
		qconf -mattr queue epilog ` + epilog + " all.q")
	prolog := c.Write("prolog", "#!/bin/sh\ntouch arrived; until [ -e drained ]; do sleep 0.1; done\n")
	c.Master.Run("qconf -mattr queue prolog " + prolog + " all.q")
	node.Configure("version: 1\njobs: {wait: 1ms}\n")
	job := submit(alice, "-l gpu=1 probe")
	node.Await("[ -e arrived ]")
	node.Run("gpusensor drain 0; touch drained")
	node.Await("[ -e leaving ]")
	c.Master.Run(`qmaster=$(cat $CELL/spool/qmaster/qmaster.pid)
		kill -STOP $qmaster
		touch go
		sleep 8
		kill -CONT $qmaster`)
	alice.Await("grep -q '" + toldOfDrop + job + ".1 after its requeue on node01' out." + job)
	wantText(t, node.Syslog(), toldOfDrop+job)
}

func TestFiveHundredJobsWhileCardsFailAndReturn(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 16, 16)
	useCgroupV2(c.Nodes[1])
	c.Write("claim", claimScript)
	for _, node := range c.Nodes {
		node.Configure("version: 1\njobs: {wait: 1ms}\n")
	}
	c.Master.As("alice").Run(`sizes=(1 1 2 0 1 4 1 2 1 3)
		for i in {1..500}; do size=${sizes[i % 10]}; qsub -cwd -j y -o out.\$JOB_ID -l gpu=$size claim $size 0.7; done`)
	random := rand.New(rand.NewPCG(1, 2))
	for c.Master.Run("sleep 0.7; qstat -u '*' | awk 'NR > 2 && $5 !~ /E/' | head -n 1") != "" {
		for _, node := range c.Nodes {
			for i := range 16 {
				node.GPUs.Cards[i].Lost, node.GPUs.Cards[i].UncorrectedECC = 0, 0
			}
			for range random.IntN(8) {
				node.GPUs.Cards[random.IntN(16)].Lost, node.GPUs.Cards[random.IntN(16)].UncorrectedECC = 15, 1
			}
		}
	}
	output := c.Master.Run("cat out.*")
	faults := c.Master.Run(`for file in $(grep -l -e 'DOUBLE GRANT' -e 'WRONG COUNT' -e 'goes into error' out.*); do
			cut -c 1-200 $file
		done`)
	wantEqual(t, faults, "")
	outputs := map[string]string{}
	for job := 1; job <= 500; job++ {
		outputs[fmt.Sprint(job, ".1")] = fmt.Sprint("out.", job)
	}
	wantAllRan(t, c, outputs)
	wantEqual(t, c.Master.Run(`grep -cx ran out.* | awk -F: '$2 > 1 { print $1, "ran twice" }'`), "")
	t.Logf("%d requeues", strings.Count(output, "is requeued"))
	wantNothingLeft(t, c)
}

// shepherdScript plays the shepherd of job $1, so that hooks can be started more densely
// than execd does, and killed. The job itself is real, and held.
const shepherdScript = `
cd $CELL/spool/node01
record=jobs/00/0000/$(printf %04d $1).1
mkdir -p ${record%/*} active_jobs/$1.1; touch $record active_jobs/$1.1/environment; chown -R sgeadmin: jobs/00 active_jobs/$1.1 2>/dev/null
cd active_jobs/$1.1
# A hook whose guard is dying may just have time to say that it finds no shepherd.
killed() { gpusensor $1 2>/dev/null & sleep 0.0$((RANDOM % 6))$((RANDOM % 10)); kill -9 $! 2>/dev/null; wait $! 2>/dev/null; }
RANDOM=$1
until [ -e $CELL/work/go ]; do sleep 0.05; done
if [ "$3" = kill ] && ((RANDOM % 2)); then killed prolog; fi
if gpusensor prolog; then
	(export $(cat environment); $CELL/work/claim $2)
else
	echo "prolog exits with $?"
fi
if [ "$3" = kill ]; then killed epilog; else gpusensor epilog; fi
cd ../..; rm -rf $record active_jobs/$1.1
`

// playShepherds runs that many jobs of 1 to most GPUs through the hooks, width at a time.
func playShepherds(c *testcell.Cell, jobs, most, width int, mode string) string {
	c.Write("claim", claimScript)
	c.Write("shepherd", shepherdScript)
	return c.Nodes[0].Run(fmt.Sprintf(`cp /bin/bash sge_shepherd
		for i in {1..%d}; do size=$((i %% %d + 1)); echo $(qsub -terse -h -l gpu=$size claim) $size %s; done >jobs
		execd=$(cat $CELL/spool/node01/execd.pid)
		sed -n 's/.*:devices:/devices/p; s/^0::/unified/p; s/^0:://p' /proc/$execd/cgroup | while read -r cgroup; do
			[ ! -d /sys/fs/cgroup/$cgroup ] || echo $$ >/sys/fs/cgroup/$cgroup/cgroup.procs
		done
		(sleep 1; touch go) &
		xargs -P %d -L 1 ./sge_shepherd $PWD/shepherd <jobs`, jobs, most, mode, width))
}

// cellWithoutExecd has its execd stopped, which would clear away the directories of played jobs.
func cellWithoutExecd(t *testing.T, cards int) *testcell.Cell {
	c := gpuCell(t, "--queue all.q", cards)
	c.Nodes[0].Configure("version: 1\njobs: {wait: 20s}\n")
	c.Nodes[0].Run("kill -STOP $(cat $CELL/spool/node01/execd.pid)")
	return c
}

func resumeExecd(c *testcell.Cell) { c.Nodes[0].Run("kill -CONT $(cat $CELL/spool/node01/execd.pid)") }

func TestSixtyFourHooksAtOnce(t *testing.T) {
	t.Parallel()
	c := cellWithoutExecd(t, 16)
	wantEqual(t, playShepherds(c, 64, 2, 64, "spare"), strings.TrimSpace(strings.Repeat("ran\n", 64)))
	resumeExecd(c)
	wantNothingLeft(t, c)
}

func TestHooksKilledAtRandomPoints(t *testing.T) {
	t.Parallel()
	c := cellWithoutExecd(t, 8)
	wantEqual(t, playShepherds(c, 150, 3, 6, "kill"), strings.TrimSpace(strings.Repeat("ran\n", 150)))
	resumeExecd(c)
	wantNothingLeft(t, c)
	wantEqual(t, runJob(c.Master.As("alice"), "-l gpu=8 claim 8"), "ran")
}

func TestValuesThatGoAndReturnWhileQmasterHangs(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--quota=false", 2)
	node, alice := c.Nodes[0], c.Master.As("alice")
	runJob(alice, "-l gpu=1 probe") // which shows the sensor that the hooks are in use
	const values = "SGE_SINGLE_LINE=1 qconf -se node01 | grep ^load_values | tr , '\\n' | grep -e ^cuda -e ^gpu" +
		" | grep -v -e ^cuda.findings -e ^cuda.slowStart"
	c.Master.Await("! " + values + " | grep -q -e ^gpu= -e =NONE -e jobs=")
	c.Master.Run(values + " | sort >before; kill -STOP $(cat $CELL/spool/qmaster/qmaster.pid)")
	node.GPUs.InitError = 18
	testcell.Eventually(t, "the sensor's error", func() bool { return strings.Contains(node.Syslog(), "mismatch") })
	c.Master.Run("sleep 3")
	node.GPUs.InitError = 0
	c.Master.Run("sleep 4; kill -CONT $(cat $CELL/spool/qmaster/qmaster.pid)")
	c.Master.Await(values + " | grep -vx gpu=2 | sort | cmp -s before -")
	wantText(t, runJob(alice, "-l gpu=2,cuda.0.major=9 probe"), "visible=0,1")
}
