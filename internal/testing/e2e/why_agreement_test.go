package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/why"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
	"gpusensor/internal/text"
)

// agreement holds what "gpusensor why" says against what the scheduler then does.
type agreement struct {
	whyCell
	random *rand.Rand
	// seen counts the verdicts, their causes, the suggestions and the times.
	seen map[string]int
}

func drawOne(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

func TestWhyAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	const states, requestsEach = 6, 35
	seed, _ := strconv.ParseUint(os.Getenv("WHY_SEED"), 10, 64)
	if os.Getenv("CI") == "" {
		seed = cmp.Or(seed, uint64(time.Now().Unix()))
	}
	t.Log("WHY_SEED", seed)
	c := testcell.Start(t, program, 3)
	c.Nodes[0].GPUs.Fill(4, testdriver.H100)
	c.Nodes[1].GPUs.Fill(4, testdriver.A100)
	c.Nodes[2].GPUs.Fill(4, testdriver.L40S)
	c.Master.Run("qconf -mattr queue slots 8 all.q; gpusensor setup --queue all.q; qconf -au root staff; " +
		addComplexes("scratch scratch MEMORY <= YES YES 0 0", "licence licence INT <= YES JOB 0 0") +
		copyOfAllQueue("short.q", "hostlist", "node01", "h_rt", "1:0:0", "slots", "4", "pe_list", "smp", "seq_no", "1") +
		copyOfAllQueue("staff.q", "hostlist", "node02", "user_lists", "staff") + `
		qconf -mattr queue h_rt 24:0:0 all.q; qconf -mattr exechost complex_values licence=2 global
		qconf -mattr exechost complex_values scratch=64G node01 node02; qconf -mattr exechost complex_values scratch=32G node03`)
	c.Write("mark", ": >ran.$JOB_ID\n")
	a := agreement{newWhyCell(t, c), rand.New(rand.NewPCG(seed, 0)), map[string]int{}}
	for state := range states {
		began := time.Now()
		a.check(state, requestsEach)
		t.Log("state", state, "took", time.Since(began))
	}
	for _, name := range slices.Sorted(maps.Keys(a.seen)) {
		t.Log(name, a.seen[name])
	}
	for _, kind := range []string{string(why.Never), string(why.NotNow), string(why.Ready), "suggestions", "times"} {
		if a.seen[kind] < 10 {
			t.Errorf("only %d of %s were checked", a.seen[kind], kind)
		}
	}
}

func (a agreement) request() string {
	pick := func(choices ...string) string { return drawOne(a.random, choices...) }
	sometimes := func(oneIn int, choices ...string) string {
		if a.random.IntN(oneIn) > 0 {
			return ""
		}
		return " " + pick(choices...)
	}
	return "-l " + pick("gpu=1", "gpu=1", "gpu=2", "gpu=2", "gpu=2", "gpu=3", "gpu=3", "gpu=4", "gpu=5") +
		sometimes(2, "-l cuda.model='*h100*'", "-l cuda.model='*a100*'", "-l cuda.model='*l40s*'", "-l cuda.model='*a100*|*h100*'", "-l cuda.model='*b200*'",
			"-l cuda.mem=80G", "-l cuda.mem=100G", "-l cuda.cc=8.9", "-l cuda.version=12000", "-l cuda.version=13000") +
		sometimes(4, "-l h_rt=0:30:0", "-l h_rt=2:0:0", "-l h_rt=48:0:0") +
		sometimes(4, "-l scratch=8G", "-l scratch=24G", "-l scratch=48G", "-l licence=1", "-l licence=3") +
		sometimes(5, "-pe smp 2", "-pe smp 6", "-pe smp 14", "-pe mpi 4", "-pe mpi 14", "-pe mpi 30") +
		sometimes(6, "-q short.q", "-q all.q", "-q staff.q", "-q all.q@node03", "-l hostname=node02")
}

// arrange makes a state, and returns its jobs in the order of their run time limits.
func (a agreement) arrange(state int) (holders []string) {
	a.Master.Run("qconf -drqs users >/dev/null 2>&1 || true")
	for i, node := range a.Nodes {
		user, request := a.bob, fmt.Sprintf("-q all.q@%s -l h_rt=%d:0:0,gpu=%d", node.Name, 1+i, 2+a.random.IntN(3))
		if i == 1 {
			user = a.alice
		}
		request += drawOne(a.random, "", "", " -l scratch=30G", " -pe smp 7", " -pe smp 8")
		holders = append(holders, submit(user, request+[]string{" -l licence=2", "", ""}[(i+state)%3]+" sleeper"))
	}
	a.Master.Await(`[ "$(qstat -u '*' | awk '$5 == "r"' | wc -l)" = 3 ] && [ "$(find "$CELL/spool" -name gpusensor.grant | wc -l)" = 3 ]`)
	node := a.Nodes[a.random.IntN(len(a.Nodes))]
	switch state % 3 {
	case 0:
		node.Run("gpusensor drain 3 --reason test")
		a.Master.Await("qhost -h " + node.Name + " -F cuda.drained | grep -q =1")
	case 1:
		a.Master.Run("qmod -d all.q@" + node.Name)
	case 2:
		a.Master.Run(quotaOfOneRule("users", fmt.Sprintf("users {*} to gpu=%d", 4+a.random.IntN(2))))
	}
	return holders
}

// submitAll submits jobs that only leave a mark.
func (a agreement) submitAll(requests []string) []string {
	script := ""
	for _, request := range requests {
		script += "qsub -terse -cwd -j y -o /dev/null " + request + " mark\n"
	}
	return strings.Fields(a.alice.Run(script))
}

// check asks about each request while the scheduler is stopped, and then lets it run: first in
// the state as it is, then as one job after another ends, and at last with everything in service.
func (a agreement) check(state, count int) {
	holders := a.arrange(state)
	var requests []string
	for range count {
		requests = append(requests, a.request())
	}
	a.Master.Run("qconf -kt scheduler")
	ids := a.submitAll(requests)
	said := map[string]string{}
	byVerdict, byEnd := map[why.Verdict][]string{}, map[string][]string{}
	var suggested []string
	for some := range slices.Chunk(ids, 20) {
		for _, answer := range a.answers(a.alice, some...) {
			for _, number := range append(answer.Alike, answer.Job) {
				id := strconv.Itoa(number)
				said[id] = fmt.Sprintf("%s: %+v", requests[slices.Index(ids, id)], answer)
				byVerdict[answer.Verdict] = append(byVerdict[answer.Verdict], id)
				byEnd[strconv.Itoa(answer.ByJob)] = append(byEnd[strconv.Itoa(answer.ByJob)], id)
				a.seen[string(answer.Verdict)]++
				a.seen[fmt.Sprint(answer.Verdict, " for ", answer.Cause)]++
			}
			for _, suggestion := range answer.Suggestions {
				words := make([]string, len(suggestion.Options))
				for i, option := range suggestion.Options {
					words[i] = text.Quote(option)
				}
				suggested = append(suggested, strings.Join(words, " "))
				a.seen["suggestions"]++
			}
			if os.Getenv("WHY_SEED") != "" {
				a.t.Log(requests[slices.Index(ids, strconv.Itoa(answer.Job))], "\n", why.Report{Answers: []why.Answer{answer}})
			}
		}
	}
	for _, id := range byVerdict[why.Unknown] {
		a.t.Errorf("no verdict for %s", said[id])
	}
	suggested = slices.Compact(slices.Sorted(slices.Values(suggested)))
	startNow := a.submitAll(suggested)
	for i, id := range startNow {
		said[id] = "the suggestion " + suggested[i]
	}
	a.Master.Run("qconf -at scheduler")
	a.wantRun(append(startNow, byVerdict[why.Ready]...), said)
	a.wantNotRun(slices.Concat(byVerdict[why.NotNow], byVerdict[why.Never]), said)
	for _, holder := range holders {
		a.Master.Run("qdel " + holder)
		a.wantRun(byEnd[holder], said)
		a.seen["times"] += len(byEnd[holder])
	}
	for _, node := range a.Nodes {
		node.Run("gpusensor resume 3 || true")
	}
	a.Master.Run("qmod -e all.q")
	a.wantRun(byVerdict[why.NotNow], said)
	a.Master.Await("! qhost -F cuda.drained | grep -q =1")
	a.wantNotRun(byVerdict[why.Never], said)
	a.clear()
}

func (a agreement) hasRun(id string) bool {
	_, err := os.Stat(a.Dir + "/work/ran." + id)
	return err == nil
}

func (a agreement) wantRun(ids []string, said map[string]string) {
	for lastStart := time.Now(); len(ids) > 0; time.Sleep(50 * time.Millisecond) {
		before := len(ids)
		if ids = slices.DeleteFunc(slices.Clone(ids), a.hasRun); len(ids) < before {
			lastStart = time.Now()
		} else if time.Since(lastStart) > time.Minute {
			a.t.Fatalf("job %s has not started: %s", ids[0], said[ids[0]])
		}
	}
}

// wantNotRun waits until the jobs that leave marks have ended, and the scheduler has since started
// one whose turn comes last.
func (a agreement) wantNotRun(ids []string, said map[string]string) {
	a.Master.Await(`! qstat -u '*' -s r | grep -q mark`)
	last := submit(a.Master, "-p -1000 -q staff.q mark")
	a.wantRun([]string{last}, said)
	waiting := strings.Fields(a.Master.Run(`qstat -u alice -s p | awk '$5 == "qw" { print $1 }'`))
	for _, id := range ids {
		if !slices.Contains(waiting, id) {
			a.t.Errorf("job %s has started: %s", id, said[id])
		}
	}
}
