package doctor

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusensor/internal/gridengine/attribute"
)

// addExaminedHost adds one like node01 whose sensor reports the findings.
func (w *world) addExaminedHost(name, load string, findings ...attribute.Finding) {
	w.addHost(name, fourT4s+" "+load, "")
	host := &w.Hosts[len(w.Hosts)-1]
	for _, value := range attribute.FindingsValues(findings) {
		host.Load = host.Load.With(value.Name, value.Value)
	}
}

func TestOtherHostsFindings(t *testing.T) {
	faulty := attribute.Finding{Name: "cards-out-of-service", Message: "GPU 2 is out of service: lost", Remedy: "reboot"}
	note := attribute.Finding{Name: "video-engines", Message: "beware", Remedy: "wait", IsNote: true}
	w := freshWorld(t)
	w.runSetup(observing, false)
	w.addExaminedHost("node02", "cuda.healthy=3", faulty, note)
	damaged := attribute.Finding{Name: "site-file-damaged", Remedy: "gpusensor setup"}
	w.addExaminedHost("node03", "cuda.healthy=3", faulty, damaged)
	w.addExaminedHost("down", "load_avg=", faulty)
	w.addHost("older", fourT4s+" cuda.ordered=", "")
	w.addHost("starting", fourT4s, "")
	want := func(want ...string) {
		t.Helper()
		report := w.report()
		report.Findings = slices.DeleteFunc(report.Findings, func(f Finding) bool {
			return f.Section != otherHostsSection && f.Name != "sensor-outdated"
		})
		if difference := cmp.Diff(want, summary(report)); difference != "" {
			t.Error(difference)
		}
	}
	found := []string{
		"sensor-outdated problem [older] upgrade gpusensor there; until then, run gpusensor doctor there",
		"cards-out-of-service problem [node02 node03] reboot",
		"video-engines note [node02] wait",
		"site-file-damaged problem [node03] remove it, and run gpusensor setup --queue gpu.q --observe " +
			"with the --count that it had",
		"host-not-checked note [starting] gpusensor doctor",
	}
	want(found...)
	wantInReport(t, w, "node03: GPU 2 is out of service: lost\n       fix there: reboot\n")
	w.configure("doctor: {silence: [video-engines]}")
	want(slices.Delete(found, 2, 3)...)
}

func TestFindingsThatDoNotFitInAReportAreCounted(t *testing.T) {
	long := attribute.Finding{Name: "file-owner", Message: strings.Repeat("x", longestMessage), Remedy: "chown"}
	w := soundWorld(t)
	w.addExaminedHost("node02", "", slices.Repeat([]attribute.Finding{long}, 10)...)
	wantInReport(t, w, "fix there: chown\n")
	wantInReport(t, w, "node02: 7 more findings, which gpusensor doctor shows there")
}

func TestCardsOutOfServiceAreToldOnce(t *testing.T) {
	lost := attribute.Finding{Name: "cards-out-of-service", Message: "GPU 2 is lost", Remedy: "reboot"}
	w := soundWorld(t)
	w.addExaminedHost("telling", "cuda.healthy=3 cuda.unusable=1", lost)
	w.addExaminedHost("lagging", "cuda.healthy=3 cuda.unusable=1")
	w.Hosts[1].Values, w.Hosts[2].Values = with(nil, "gpu=4"), with(nil, "gpu=4")
	got := slices.DeleteFunc(summary(w.report()), func(line string) bool { return !strings.HasPrefix(line, lost.Name) })
	want := []string{
		"cards-out-of-service problem [lagging] run gpusensor doctor on lagging, which names the cards and their remedies",
		"cards-out-of-service problem [telling] reboot",
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}
