package cluster

import (
	"fmt"
	"slices"
	"testing"
)

// rsmapHost is in the form of Open Cluster Scheduler's qconf -se.
const rsmapHost = `hostname              gpu07
load_scaling          NONE
complex_values        slots=48,gpu=3(0 2-3)
load_values           load_avg=1.250000,cuda.0.name=NVIDIA A100 80GB PCIe,cuda.0.busId=00000000:17:00.0
processors            48
`

func TestHostOfOpenClusterScheduler(t *testing.T) {
	host := parseObjects(rsmapHost, "hostname")[0]
	values := ParseAssignments(host.Get("complex_values"))
	if want := (Object{{"slots", "48"}, {"gpu", "3(0 2-3)"}}); !slices.Equal(values, want) {
		t.Errorf("complex_values: %q", values)
	}
	load := ParseAssignments(host.Get("load_values"))
	if len(load) != 3 || load.Get("cuda.0.name") != "NVIDIA A100 80GB PCIe" {
		t.Errorf("load_values: %q", load)
	}
}

func TestWrappedLinesAreJoined(t *testing.T) {
	for output, want := range map[string]Object{
		"prolog /a, \\\n    [h=/b \\\n    -x]\nslots 8\n": {{"prolog", "/a,[h=/b -x]"}, {"slots", "8"}},
		"prolog /a \\\nslots 8\n":                         {{"prolog", `/a \`}, {"slots", "8"}}, // not indented, so not wrapped
	} {
		if got := ParseEntries(output); !slices.Equal(got, want) {
			t.Errorf("%q: got %q", output, got)
		}
	}
}

func TestCommasInsideBracketsDoNotSplit(t *testing.T) {
	if got := splitOutsideBrackets("a=2(0,1), [h=x,y],b"); !slices.Equal(got, []string{"a=2(0,1)", "[h=x,y]", "b"}) {
		t.Errorf("%q", got)
	}
}

func TestNoneIsSpelledAsTheFlavourDoes(t *testing.T) {
	for global, want := range map[string]string{"prolog NONE\nepilog NONE\nxterm none": "NONE", "prolog none\nepilog none\nprojects NONE": "none"} {
		if got := parseConfigurations("#global:\n" + global).None(); got != want {
			t.Errorf("%q: got %s", global, got)
		}
	}
}

func TestValuesOfAnInstance(t *testing.T) {
	for _, printed := range []string{"h_vmem=1G gpu=2(0 1) x=y", "h_vmem=1G,gpu=2(0 1), x=y"} {
		if got := (Instance{Object: Object{{"complex_values", printed}}}).Values().Assignments(); got != "h_vmem=1G,gpu=2(0 1),x=y" {
			t.Errorf("%q was read as %q", printed, got)
		}
	}
}

func TestQuotaRules(t *testing.T) {
	sets := ParseQuotas("{\n name set\n enabled TRUE\n limit name to users {a,!b} hosts {*} to gpu=$cuda.usable*2, slots=4\n limit queues gpu to h_vmem=1G\n}\n")
	const want = "[{set/to {[{a !b}] [] [] [] [{*}]} gpu $cuda.usable*2\nslots 4\n} {set/2 {[] [] [] [gpu] []} h_vmem 1G\n}]"
	if got := fmt.Sprint(sets[0].ParsedRules()); got != want || !sets[0].Names("cuda.usable") || sets[0].Names("a") {
		t.Errorf("got %q", got)
	}
}
