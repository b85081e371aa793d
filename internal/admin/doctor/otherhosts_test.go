package doctor

import (
	"slices"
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
	note := attribute.Finding{Name: "video-engines", Message: "beware"}
	w := freshWorld(t)
	w.runSetup(observing, false)
	w.addExaminedHost("node02", "cuda.healthy=3", faulty, note)
	w.addExaminedHost("node03", "cuda.healthy=3", faulty, attribute.Finding{Name: "site-file-damaged", Remedy: "gpusensor setup"})
	w.addExaminedHost("down", "load_avg=", faulty)
	w.addHost("older", fourT4s+" cuda.healthy=3", "")
	want := func(want ...string) {
		t.Helper()
		report := w.report()
		report.Findings = slices.DeleteFunc(report.Findings, func(f Finding) bool {
			return f.Section != otherHostsSection && (f.Name != "cards-faulty" || f.Hosts[0] == "down")
		})
		if difference := cmp.Diff(want, summary(report)); difference != "" {
			t.Error(difference)
		}
	}
	found := []string{
		"cards-faulty problem [older] " + examineCards("older"), "cards-out-of-service problem [node02 node03] reboot",
		"video-engines note [node02] ",
		"site-file-damaged problem [node03] remove it, and run gpusensor setup --queue gpu.q --observe " +
			"with the --count that it had",
	}
	want(found...)
	wantInReport(t, w, "node03: GPU 2 is out of service: lost\n       fix there: reboot\n")
	w.configure("doctor: {silence: [video-engines]}")
	want(slices.Delete(found, 2, 3)...)
}
