package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// partScript claims each of its units, and says what is wrong with them. A claim is a lock, which
// ends with its job however that is killed. A share's claim is a locked file that has its size.
const partScript = `#!/bin/bash
kind=$1 count=$2
cd /run/jobs
case $kind in
mig) units=(${CUDA_VISIBLE_DEVICES//,/ }); [[ ${units[0]} = MIG-* ]] || echo "WRONG UNIT: $CUDA_VISIBLE_DEVICES" ;;
*) units=(${SGE_GPU//,/ }) ;;
esac
[ ${#units[@]} = "$count" ] || echo "WRONG COUNT: $count but $SGE_GPU"
for card in ${SGE_GPU//,/ }; do
	roles=($(cat $CELL_WORK/roles.$(hostname)))
	[[ ${roles[card]} = $kind ]] || echo "WRONG UNIT: card $card is for ${roles[card]}, not $kind"
done
# A card's minor is 7 less its index. Each instance has two nodes.
open= own=
for card in {0..7}; do
	[[ $(exec 2>&1; : </dev/nvidia$((7 - card))) = *'not permitted'* ]] || open+=$card
	[[ ,$SGE_GPU, != *,$card,* ]] || own+=$card
done
[ "$open" = "$own" ] || echo "WRONG NODES: cards $open are open, and it has $own"
nodes=$(LC_ALL=C cat /dev/nvidia-caps/nvidia-cap{[3-9],??,???,????} 2>&1 | grep -vc -e 'not permitted' -e 'No such file')
[ $kind = mig ] || count=0
((nodes == 2 * count)) || echo "WRONG NODES: $nodes of instances are open, and it has $count"
if [ "$kind" = share ]; then
	exec {own}>share.$SGE_GPU.$JOB_ID.$SGE_TASK_ID; flock $own; echo $SGE_GPU_MEM >&$own
	sum=0
	exec {all}<$CELL_WORK/roles.$(hostname); flock $all
	for claim in share.$SGE_GPU.*; do
		if [ -s $claim ] && flock -n $claim true; then rm $claim; else sum=$((sum + $(cat $claim) + 0)); fi
	done
	exec {all}>&-
	((sum <= 81090 << 20)) || echo "OVERBOOKED: $sum on $SGE_GPU"
else
	for unit in "${units[@]}"; do
		exec {lock}>>claim.$unit; flock -n $lock || echo "DOUBLE GRANT: $unit"
	done
fi
sleep 0.3
echo ran
`

// killOldest is a script that kills the oldest process that matches, and prints its job and task.
func killOldest(pattern string) string {
	return `variable() { sed -zn "s/^$1=//p" /proc/$pid/environ | tr -d '\0'; }
		for try in {1..20}; do
			if pid=$(pgrep -of '` + pattern + `'); then
				task=$(variable JOB_ID).$(variable SGE_TASK_ID)
				kill -9 $pid && echo $task && exit
			fi
			sleep 0.02
		done 2>/dev/null
		false`
}

// TestEveryPartOfEveryCardUnderKillsAndFailingCards has whole cards, two models, MIG instances and
// shares in one cell, and on node01 all four.
func TestEveryPartOfEveryCardUnderKillsAndFailingCards(t *testing.T) {
	t.Parallel()
	const jobs, arrays = 1760, 44
	c := testcell.Start(t, program, 2)
	h100, t4 := testdriver.H100, testdriver.T4
	fit(c.Nodes[0], h100, h100, h100, t4, t4, h100, h100, h100)
	fit(c.Nodes[1], h100, h100, h100, h100, h100, h100, h100, h100)
	c.Write("roles.node01", "h100 h100 h100 t4 t4 mig share share")
	c.Write("roles.node02", "h100 h100 h100 h100 h100 mig mig share")
	for _, partitioned := range [][2]int{{0, 5}, {1, 5}, {1, 6}} {
		c.Nodes[partitioned[0]].GPUs.Partition(partitioned[1], "1g.10gb", "1g.10gb", "1g.10gb", "1g.10gb", "3g.40gb")
	}
	for _, node := range c.Nodes {
		node.EnableMIG()
		node.Configure("version: 1\njobs: {wait: 1ms}\n")
	}
	useCgroupV2(c.Nodes[1])
	c.Write("part", partScript)
	c.Master.Run("gpusensor setup --by-model --share node01:6,7,node02:7; mkdir -m 777 out")
	c.Master.Run(addQueue("later.q", "slots 1", "seq_no 9", "prolog /bin/true"))
	c.Master.As("alice").Run(fmt.Sprintf(`
		array() { qsub -cwd -j y -o out -r y -v CELL_WORK=$PWD -t 1-%d -l "$1" part $2 $3; }
		for round in 1 2 3 4; do
			array 'gpu=1,cuda.model=*h100*' h100 1; array gpu=2,cuda.mem=80G h100 2; array 'gpu=1,cuda.model=*t4*' t4 1
			array mig.1g.10gb=1 mig 1; array mig.1g.10gb=1 mig 1; array mig.1g.10gb=2 mig 2; array mig.3g.40gb=1 mig 1
			array gpu_mem=10G share 1; array gpu_mem=25G share 1; array gpu_mem=7000M share 1
			array qname=later.q none 0
		done`, jobs/arrays))

	const jobProcess = "[j]ob_scripts/"
	victims := []string{"^gpusensor-hook prolog", "^gpusensor-hook epilog", jobProcess}
	killedTasks := map[string]bool{}
	random, kills := rand.New(rand.NewPCG(3, 4)), make([]int, len(victims))
	// A job whose prolog is killed goes into error, which an administrator would clear after a while.
	const clearErrors = `qmod -cj $(cat errors) >/dev/null 2>&1 || true
		qstat -u '*' -g d | awk '$5 ~ /E/ { print $1 "." $NF }' >errors`
	for round := 0; c.Master.Run("sleep 1.5; qstat -u '*' | head -n 1") != ""; round++ {
		if round%6 == 0 {
			c.Master.Run(clearErrors)
			if inError, _ := c.Master.Try("qselect -qs E 2>/dev/null"); inError != "" { // its jobs would wait for ever
				causes, _ := c.Master.Try(`grep -h 'failed on host .*general' $CELL/spool/*/messages | tail`)
				t.Fatalf("in error: %s\n%s", inError, causes)
			}
		}
		for _, node := range c.Nodes {
			for i := range 8 {
				node.GPUs.Cards[i].Lost, node.GPUs.Cards[i].UncorrectedECC = 0, 0
			}
			if random.IntN(2) == 0 {
				node.GPUs.Cards[random.IntN(8)].Lost, node.GPUs.Cards[random.IntN(8)].UncorrectedECC = 15, 1
			}
		}
		// The cell has process ids of its own, so these are only its hooks and jobs.
		victim := random.IntN(len(victims))
		if task, status := c.Master.Try(killOldest(victims[victim])); status == 0 {
			kills[victim]++
			if victims[victim] == jobProcess {
				killedTasks[task] = true
			}
		}
	}
	faults := c.Master.Run(`grep -rh -e ^DOUBLE -e ^WRONG -e ^OVERBOOKED -e 'goes into error' out | cut -c 1-200 | head
		qstat -u '*'`)
	wantEqual(t, faults, "")
	spared := map[string]string{}
	for i := range jobs {
		if task := fmt.Sprint(1+i%arrays, ".", 1+i/arrays); !killedTasks[task] {
			spared[task] = "out/part.o" + task
		}
	}
	wantAllRan(t, c, spared)
	if slices.Contains(kills, 0) {
		t.Errorf("%v prologs, epilogs and jobs were killed; want some of each", kills)
	}
	requeues := c.Master.Run("grep -rh 'is requeued' out | wc -l")
	t.Logf("%v prologs, epilogs and jobs killed, %s requeues", kills, requeues)
	wantNothingLeft(t, c)
}
