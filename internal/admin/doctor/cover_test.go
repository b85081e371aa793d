package doctor

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/admin/accounting"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
)

var (
	observing = plan.Intent{Cover: plan.Cover{{Hooks: plan.Observe}}}
	oneQueue  = plan.Intent{Cover: plan.Cover{{Queues: []string{"gpu.q"}}}}
)

// addHost adds one that is in no queue.
func (w *world) addHost(name, load, values string) {
	w.Hosts = append(w.Hosts, cluster.Host{Name: name, Load: with(nil, load), Values: with(nil, values)})
	w.Supplies = append(w.Supplies, qstat.Supply{})
}

func wantInReport(t *testing.T, w *world, want string) {
	t.Helper()
	if got := w.report().Text(false); !strings.Contains(got, want) {
		t.Errorf("want %q in:\n%s", want, got)
	}
}

func TestNoRemedyEndsObserveMode(t *testing.T) {
	command := regexp.MustCompile(`gpusensor setup[^;,]*`)
	for name, damage := range map[string]step{
		"own-capacity-wrong": all(define("gpu_a100 gpu_a100 INT <= YES JOB 0 0"), setValues("gpu_a100=4"),
			func(w *world) { w.runSetup(observing, false) }),
		"site-file-damaged":         garble("gpusensor.site"),
		"site-file-missing":         remove("gpusensor.site"),
		"count-not-consumable":      define("gpu gpu INT <= YES NO 0 0"),
		"program-missing":           func(w *world) { w.trusted.missing = []string{program} },
		"sensor-silent":             reports("cuda.healthy="),
		"policy-not-installed":      configure("policy: {}"),
		"environment-without-cards": all(setQueue("slots", "4"), setQueue("pe_list", "gpu_pe")),
		"usage-not-shared":          editSite(func(s *site.Site) { s.NoUsageDir = false }),
		"usage-folder-unreadable":   all(withUsageDir, func(w *world) { w.usageError = errBroken }),
		"usage-held-up":             gap(accounting.HeldUp),
		"usage-not-arriving":        gap(accounting.NeverCame),
	} {
		w := freshWorld(t)
		w.runSetup(observing, false)
		damage(w)
		var commands []string
		for _, f := range w.report().Findings {
			if f.Name == name {
				commands = append(commands, command.FindAllString(f.Message+";"+f.Remedy, -1)...)
			}
		}
		enforces := func(command string) bool { return !strings.Contains(command, "--observe") }
		if commands == nil || slices.ContainsFunc(commands, enforces) {
			t.Errorf("%s: %q", name, commands)
		}
	}
}

func TestInstancesNeedNoQueueWhereNoCardsAreHandedOut(t *testing.T) {
	w := freshWorld(t)
	all(define("gpu gpu INT <= YES JOB 0 0"), setQueue("complex_values", "gpu=3"), reports(oneSplit))(w)
	w.runSetup(observing, false)
	wantFindings(t, w, "observed note [] ", "left-open note [node01] gpusensor setup")
}

// Setup refuses a --queue that has none of the --hosts.
func TestForcedRemedyForAHostOutsideTheQueues(t *testing.T) {
	w := freshWorld(t)
	w.runSetup(oneQueue, false)
	w.addHost("node02", fourT4s, "gpu=5")
	wantInReport(t, w, "fix: gpusensor setup --force --hosts node02 --sensor-only\n")
}

func TestForcedRemedyMendsInstancesBehindAQueuesHooks(t *testing.T) {
	w := freshWorld(t)
	w.runSetup(oneQueue, false)
	all(reports(oneSplit), setValues("gpu=10"))(w)
	wantInReport(t, w, "fix: gpusensor setup --force --hosts node01 --sensor-only\n")
	w.runSetup(plan.Intent{Cover: plan.Cover{{Hosts: []string{"node01"}, Hooks: plan.NoHooks}}}, true)
	wantFindings(t, w, "left-open note [node01] gpusensor setup")
}

func TestHooksAddedByHandOutsideTheCover(t *testing.T) {
	w := freshWorld(t)
	w.runSetup(plan.Intent{Cover: plan.Cover{{Hooks: plan.NoHooks}}}, false)
	askedForNoHooks(w)
	w.setQueue("prolog", "root@"+program+" prolog")
	w.setQueue("epilog", "/site/epilog")
	got := strings.Join(summary(w.report()), "\n")
	for _, want := range []string{
		"epilog-missing problem [node01] qconf -mattr queue epilog '" + launcher + "epilog --with /site/epilog' gpu.q@node01",
		"launcher-not-used problem [node01] qconf -mattr queue prolog '" + launcher + "prolog' gpu.q@node01",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestHostWithoutTheSensorIsNotSaidToHaveCards(t *testing.T) {
	w := freshWorld(t)
	w.addHost("cpu01", "load_avg=0", "")
	w.runSetup(plan.Intent{Cover: plan.Cover{{Hosts: []string{"node01"}}}}, false)
	wantFindings(t, w, "left-open note [cpu01] gpusensor setup")
	wantInReport(t, w, "no sensor runs on cpu01, so jobs can open any cards that are there")
}

func TestRemedyForMixedModelsKeepsToTheCover(t *testing.T) {
	w := freshWorld(t)
	w.runSetup(oneQueue, false)
	w.reports(twoModels)
	wantInReport(t, w, "gpusensor setup --by-model --queue gpu.q\n")
}

func TestAnIgnoredConsumableDoesNotPassForAHostsCount(t *testing.T) {
	w := soundWorld(t)
	w.define("gpu_spare gpu_spare INT <= YES JOB 0 0")
	w.setValues("gpu= gpu_spare=10")
	w.define("gpu gpu INT <= FORCED JOB 0 0")
	const uncounted = "no job can ask for the cards of node01"
	if report := w.report().Text(false); strings.Contains(report, uncounted) {
		t.Errorf("they may be counted by gpu_spare:\n%s", report)
	}
	w.write("gpusensor.intent", `{"version":1,"state":{"cover":[{}],"ignore":["gpu_spare"]}}`)
	wantInReport(t, w, uncounted)
}
