package cluster

import (
	"slices"
	"testing"

	"gpusensor/internal/testing/captured"
)

func TestHostOfOpenClusterScheduler(t *testing.T) {
	host := parseObjects(captured.Read(t, "ocs-9.1.4/qconf-se-node01-singleline.txt"), "hostname")[0]
	values, load := parseAssignments(host.Get("complex_values")), parseAssignments(host.Get("load_values"))
	if values.Get("gpu") != "4(0-3)" || values.Get("slots") != "16" || load.Get("cuda.0.name") != "NVIDIA H100 80GB HBM3" {
		t.Errorf("values %v, load %v", values, load)
	}
}

func TestCommasInsideBracketsDoNotSplit(t *testing.T) {
	if got := splitOutsideBrackets("a=2(0,1), [h=x,y],b"); !slices.Equal(got, []string{"a=2(0,1)", "[h=x,y]", "b"}) {
		t.Errorf("%q", got)
	}
}

func FuzzObjectsSurviveWriting(f *testing.F) {
	f.Add("#node01:\nload_sensor   /a,/b\nexecd_params A=1  B=2\nempty\n")
	f.Add("x\ty\r\n\xff z")
	f.Fuzz(func(t *testing.T, output string) {
		for _, object := range parseObjects(output, "") {
			if again := parseObjects(object.String(), ""); len(again) != 1 || !slices.Equal(again[0], object) {
				t.Errorf("%q became %q", object, again)
			}
		}
	})
}

func TestNoneIsSpelledAsTheFlavourDoes(t *testing.T) {
	for global, want := range map[string]string{"prolog NONE\nepilog NONE\nxterm none": "NONE", "prolog none\nepilog none\nprojects NONE": "none"} {
		if got := parseConfigurations("#global:\n" + global).None(); got != want {
			t.Errorf("%q: got %s", global, got)
		}
	}
}
