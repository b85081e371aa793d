package e2e

import (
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
	causes "gpusensor/internal/gridengine/fit"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
	"gpusensor/internal/text"
)

// agreement holds what "gpusensor why" says against what the scheduler then does.
type agreement struct {
	drawnCell
	random *rand.Rand
	// seen counts the verdicts, their causes, the suggestions and the times.
	seen map[string]int
}

func drawOne(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

func TestWhyAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	type draw struct{ seed, state uint64 }
	// This one has a job whose other tasks can crowd out its master, on the cluster with every kind of unit.
	crowded := draw{1798580244, 3}
	draws := []draw{{0, 0}, {0, 1}, {0, 2}, crowded}
	if seeds := strings.Fields(os.Getenv("WHY_SEEDS")); len(seeds) > 0 {
		draws = nil
		for _, word := range seeds {
			seed, err := strconv.ParseUint(word, 10, 64)
			must(t, err)
			draws = append(draws, draw{seed, seed % 3})
		}
	}
	each := make([]map[string]int, len(draws))
	t.Run("seed", func(t *testing.T) {
		for i, d := range draws {
			each[i] = map[string]int{}
			t.Run(fmt.Sprint(d.seed, ".", d.state), func(t *testing.T) {
				t.Parallel()
				const requests = 52
				a := agreement{random: rand.New(rand.NewPCG(d.seed, d.state)), seen: each[i]}
				if d == crowded {
					a.drawnCell = withSitesRules(t)
				} else {
					a.drawnCell = drawCell(t, a.random)
				}
				a.check(int(d.state), requests)
			})
		}
	})
	seen := map[string]int{}
	for _, counts := range each {
		for name, count := range counts {
			seen[name] += count
		}
	}
	if t.Failed() || len(seen) == 0 {
		return // the cells have said why
	}
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		t.Log(name, seen[name])
	}
	for _, kind := range []string{string(why.Never), string(why.NotNow), string(why.Ready), "suggestions", "times"} {
		if seen[kind] < 10 {
			t.Errorf("only %d of %s were checked", seen[kind], kind)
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
	return "-l " + pick("gpu=1", "gpu=1", "gpu=2", "gpu=2", "gpu=2", "gpu=3", "gpu=3", "gpu=4", "gpu=5",
		"mig.1g.10gb=1", "mig.1g.10gb=2", "mig.3g.40gb=1", "mig.3g.40gb=2", "gpu_mem=10G", "gpu_mem=50G", "gpu_mem=90G") +
		sometimes(3, "-l cuda.model='*h100*'", "-l cuda.model='*a100*'", "-l cuda.model='*l40s*'", "-l cuda.model='*a100*|*h100*'", "-l cuda.model='*t4*'",
			"-l cuda.mem=80G", "-l cuda.mem=100G", "-l cuda.cc=8.9", "-l cuda.version=12000", "-l cuda.version=13000") +
		sometimes(5, "-l h_rt=0:30:0", "-l h_rt=2:0:0", "-l h_rt=48:0:0") +
		sometimes(4, "-l scratch=8G", "-l scratch=24G", "-l scratch=48G", "-l licence=1", "-l licence=3") +
		sometimes(6, "-pe smp 2", "-pe smp 6", "-pe smp 14", "-pe mpi 4", "-pe mpi 14", "-pe mpi 30") +
		sometimes(7, "-q short.q", "-q all.q", "-q staff.q", "-q all.q@node03", "-l hostname=node02")
}

// arrange makes a state, and returns its jobs in the order of their run time limits.
func (a agreement) arrange(state int) (holders []string) {
	hold := func(user *testcell.Host, request string) {
		if a.canAsk(request) {
			holders = append(holders, submit(user, fmt.Sprintf("-l h_rt=%d:0:0 %s sleeper", 1+len(holders), request)))
		}
	}
	for _, request := range []string{"mig.1g.10gb=2", drawOne(a.random, "gpu_mem=40G", "gpu_mem=75G")} {
		hold(a.bob, "-l "+request)
	}
	for i, user := range []*testcell.Host{a.bob, a.alice, a.bob} {
		hold(user, fmt.Sprintf("-q all.q@%s -l gpu=%d", a.Nodes[i].Name, max(a.inAllQueue[i]-2+a.random.IntN(3), 1))+
			drawOne(a.random, "", " -l scratch=30G", " -pe smp 5", " -pe smp 6")+[]string{" -l licence=2", "", ""}[(i+state)%3])
	}
	a.awaitScheduler(nil)
	for _, tooLarge := range a.waiting() {
		a.Master.Run("qdel " + tooLarge)
		holders = without(holders, tooLarge)
	}
	a.Master.Await(fmt.Sprintf(`[ "$(find "$CELL/spool" -name gpusensor.grant | wc -l)" = %d ]`, len(holders)))
	node := a.Nodes[a.random.IntN(len(a.Nodes))]
	switch state % 3 {
	case 0:
		for i, node := range a.Nodes {
			if a.cards[i] > 0 {
				node.Run(fmt.Sprint("gpusensor drain ", a.random.IntN(a.cards[i])))
				a.Master.Await("qhost -h " + node.Name + " -F cuda.drained | grep -q =1")
			}
		}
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
	for len(requests) < count {
		if request := a.request(); !slices.Contains(requests, request) && a.canAsk(request) {
			requests = append(requests, request)
		}
	}
	a.Master.Run("qconf -kt scheduler")
	ids := a.submitAll(requests)
	said := map[string]string{}
	byVerdict, byEnd := map[why.Verdict][]string{}, map[string][]string{}
	// byChance may start whenever the hosts' loads change their order, and must in the end.
	var suggested, byChance []string
	tried := map[string]why.Answer{}
	for some := range slices.Chunk(ids, 20) {
		for _, answer := range a.answers(a.alice, some...) {
			for _, number := range append(answer.Alike, answer.Job) {
				id := strconv.Itoa(number)
				said[id] = fmt.Sprintf("%s: %+v", requests[slices.Index(ids, id)], answer)
				if tried[id] = answer; answer.Cause == causes.HostOrder {
					byChance = append(byChance, id)
				} else {
					byVerdict[answer.Verdict] = append(byVerdict[answer.Verdict], id)
				}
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
		}
	}
	// Another user gets no trial, and so has the answer of Fit alone.
	for some := range slices.Chunk(ids, 20) {
		for _, answer := range a.answers(a.bob, some...) {
			for _, number := range append(answer.Alike, answer.Job) {
				id := strconv.Itoa(number)
				isParallel := strings.Contains(requests[slices.Index(ids, id)], "-pe ")
				if !agreesWithoutTrial(answer, tried[id], isParallel) {
					a.t.Errorf("without a trial: %+v\nwith one: %s", answer, said[id])
				}
			}
		}
	}
	for _, id := range byVerdict[why.Unknown] {
		a.t.Errorf("no verdict for %s", said[id])
	}
	if len(byChance) > count/10 {
		a.t.Errorf("%d of %d answers leave it to the order of the hosts", len(byChance), count)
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
	for i, node := range a.Nodes {
		if a.cards[i] > 0 {
			node.Run(fmt.Sprintf("for card in $(seq 0 %d); do gpusensor resume $card; done", a.cards[i]-1))
		}
	}
	a.Master.Run("qmod -e all.q")
	a.wantRun(append(byChance, byVerdict[why.NotNow]...), said)
	a.Master.Await("! qhost -F cuda.drained | grep -q =1")
	a.wantNotRun(byVerdict[why.Never], said)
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

// awaitScheduler waits until it has started a job whose turn comes last.
func (a agreement) awaitScheduler(said map[string]string) {
	a.wantRun([]string{submit(a.Master, "-p -1000 -q staff.q mark")}, said)
}

func (a agreement) waiting() []string {
	return strings.Fields(a.Master.Run(`qstat -u '*' -s p | awk '$5 == "qw" { print $1 }'`))
}

// wantNotRun first waits until the jobs that leave marks have ended.
func (a agreement) wantNotRun(ids []string, said map[string]string) {
	a.Master.Await(`! qstat -u '*' -s r | grep -q mark`)
	a.awaitScheduler(said)
	waiting := a.waiting()
	for _, id := range ids {
		if !slices.Contains(waiting, id) {
			traces, _ := a.Master.Try(`set +e; ls ran.` + id + `; qstat -u '*' | awk '$1 == ` + id + `'; qacct -j ` + id + ` | head -n 20
				grep -hw ` + id + `.1 "$CELL"/spool/*/messages`)
			a.t.Errorf("job %s no longer waits: %s\n%s", id, said[id], traces)
		}
	}
}

func TestFirstReportsHideTheModelsOnlyForAWhile(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	fit(c.Nodes[0], testdriver.H100, testdriver.H100, testdriver.T4)
	c.Master.Run("gpusensor setup --queue all.q --by-model; qmod -d all.t4.q; " + editGlobal("load_report_time", "0:0:6"))
	id := submit(c.Master, "-b y -l 'gpu=1,cuda.model=*t4*' true")
	reboot(c.Nodes[0])
	said, _ := c.Master.Try("gpusensor why " + id)
	wantText(t, said, "disabled")
	const hostsModel = "qconf -se node01 | grep -o 'cuda.model=[a-z]*' || true"
	c.Master.Run("qconf -mattr exechost complex_values cuda.cc=7.5 node01; gpusensor setup")
	wantEqual(t, c.Master.Run(hostsModel), "")
}

// agreesWithoutTrial reports whether an answer of Fit alone says the same as one with the scheduler's trials.
// Only those show the order of the hosts, a quota that no job counts against yet, and some allocation rules.
func agreesWithoutTrial(alone, tried why.Answer, isParallel bool) bool {
	switch {
	case alone.Verdict == tried.Verdict:
		return true
	case alone.Verdict == why.Never:
		return false
	case tried.Cause == causes.HostOrder, tried.Cause == causes.Quota && tried.Figures == nil:
		return true
	case alone.Verdict == why.Unknown: // it sees room, and promises nothing
		return tried.Verdict == why.Ready || isParallel
	}
	isInDoubt := strings.Contains(strings.Join(alone.Notes, " "), "it will start only if")
	return isParallel && tried.Verdict == why.Never && (isInDoubt || tried.Scheduler != nil)
}
