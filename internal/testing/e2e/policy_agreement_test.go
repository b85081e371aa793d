package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// limitsPolicy has a queue with a limit, one that alice may not use, and one that takes all. free.q is not in it.
const limitsPolicy = "version: 1\npolicy: {queues: {all.q: {max_gpus: 1}, bobs.q: {users: [bob]}, big.q: {max_gpus: 4}}}"

// randomRequest returns options of qsub in the many ways of naming queues and amounts.
func randomRequest(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	queue := func() string {
		name := pick("all.q", "all.q", "bobs.q", "big.q", "free.q")
		first, rest := name[:1], name[1:]
		return pick(name, name, "*", "?"+rest, "[[:alpha:]]"+rest,
			"["+first+"-"+first+"]"+rest, "[[="+first+"=]]"+rest, "[[."+first+".]]"+rest, "[]"+first+"]"+rest,
			"[^z]"+rest, "[:"+first+"lpha:]"+rest, "[:alpha:]"+rest, `\`+name,
			strings.ToUpper(name), "!"+name, "!(!"+name+")", name+"|free.q", "*&"+name, first+"*")
	}
	instances := func() string {
		return queue() + pick("", "", "@node01", "@*", "@NODE02", "@@both") + pick("", "", "", ","+queue())
	}
	return pick("", "", "-q '"+instances()+"' ", "-q '"+instances()+"' ",
		"-soft -q '"+instances()+"' -hard ", "-q '*@node02' ") +
		pick("", "", "", "-masterq '"+instances()+"' ") + pick("", "", "", "-l '"+pick("q", "qname")+"="+queue()+"' ") +
		pick("", "", "", "", "", "-ar 1 ", "-ar 2 ") + pick("", "", "-pe smp 2 ", "-pe mpi 2 ", "-pe 'm*' 1-4 ") +
		pick("", "-l gpu=1", "-l gpu=2", "-l gpu=0x3", "-l gpu=4", "-l gpu=5",
			"-l gpu=1 -l gpu=3", "-l gpu=2,gpu=1", "-l gpu=4.0", "-l gpu")
}

// The scheduler is given one queue at a time, so that a job runs in a forbidden one if it can at all.
func TestPolicyAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, "qconf -mattr queue slots 999 all.q; "+
		addQueue("bobs.q")+addQueue("big.q")+addQueue("free.q")+
		`printf 'group_name @both\nhostlist node01 node02\n' >group
		qconf -Ahgrp group`)
	alice := c.Master.As("alice")
	writePolicy(t, c, limitsPolicy)
	c.Master.Run(`gpusensor setup --sensor-only --policy; qconf -mattr exechost complex_values gpu=9999 node01 node02
		for queue in all.q bobs.q; do qrsub -u alice -d 3600 -q $queue -pe smp 400 -l gpu=4000; done; qmod -d '*'`)
	c.Write("where", `echo "$JOB_ID $(cut -d ' ' -f 3 ${PE_HOSTFILE:-/dev/null} | xargs) $QUEUE@" >>ran`)
	random, script := rand.New(rand.NewPCG(5, 6)), ": >ran; "
	requests := []string{
		"-q '[[:alpha:]]ll.q' -l gpu=4",
		"-q '[:alpha:]ll.q' -l gpu=4",
		"-q '[[:alpha:]]obs.q'",
		"-q big.q -l gpu=5",
		"-ar 1 -l gpu=4",
		"-ar 2",
	}
	good := []string{
		"-q all.q -l gpu=1",
		"-q big.q -l gpu=4",
		"-l gpu=3",
		"-q 'bi*' -pe smp 2 -l gpu=2",
		"-q all.q@node02",
		"-ar 1 -l gpu=1",
	}
	requests = append(requests, good...)
	for len(requests) < 400 {
		requests = append(requests, randomRequest(random))
	}
	for i, request := range requests {
		script += fmt.Sprintf("qsub -cwd -w n -j y -o /dev/null -N j%d -l h_rt=600 %s where >/dev/null 2>&1 || true\n", i, request)
	}
	alice.Run("bash " + c.Write("submit", script))
	type job struct {
		request string
		cards   float64
	}
	jobs := map[string]job{}
	listed := alice.Run(`qstat -r |
		awk '/^ *[0-9]+ / { printf "\n%s %s", $1, $3 } match($0, /gpu=[^ ]*/) { printf " %s", substr($0, RSTART + 4, RLENGTH - 4) }'`)
	for line := range strings.Lines(listed) {
		var id string
		var index int
		fields := append(strings.Fields(line), "0")
		_, err := fmt.Sscanf(line, "%s j%d", &id, &index)
		must(t, err)
		cards := 1.0 // for TRUE
		_, _ = fmt.Sscan(strings.Replace(fields[2], "0x", "", 1), &cards)
		jobs[id] = job{requests[index], cards}
	}
	for _, queue := range []string{"bobs.q", "all.q", "big.q"} {
		// A job that is submitted last and needs nothing shows that the scheduler has been through the others.
		c.Master.Run("qmod -e " + queue)
		c.Master.As("bob").Run("qsub -sync y -p -100 -q " + queue + " -j y -o /dev/null -b y true")
		c.Master.Await("[ -z \"$(qstat -u '*' -s r)\" ]")
	}
	ran := strings.Split(alice.Run("cat ran"), "\n")
	for _, line := range ran {
		j := jobs[strings.Fields(line)[0]]
		good = without(good, j.request)
		if strings.Contains(line, " bobs.q@") ||
			strings.Contains(line, " all.q@") && j.cards > 1 ||
			strings.Contains(line, " big.q@") && j.cards > 4 {
			t.Errorf("qsub %s: job %s", j.request, line)
		}
	}
	if len(good) > 0 || len(ran) < len(requests)/10 {
		t.Errorf("%d of %d jobs ran, but not %q", len(ran), len(requests), good)
	}
}
