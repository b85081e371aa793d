package cluster

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// What is read and written back, as setup does with a configuration, must not change.
func FuzzObjectsSurviveWriting(f *testing.F) {
	f.Add("#node01:\nload_sensor   /a,/b\nexecd_params A=1  B=2\nempty\n")
	f.Add("qname a\nprolog /a, \\\n    [h=/b \\\n    -x]\nqname b\n")
	f.Add("x\ty\r\n\xff z")
	f.Fuzz(func(t *testing.T, output string) {
		objects := parseObjects(output, "qname")
		var written strings.Builder
		for _, object := range objects {
			written.WriteString(object.String())
		}
		if again := parseObjects(written.String(), "qname"); !slices.EqualFunc(again, objects, slices.Equal) {
			t.Errorf("%q became %q", objects, again)
		}
		all := parseConfigurations(output)
		if again := parseConfigurations("#global:\n" + all.Global.String()); !slices.Equal(again.Global, all.Global) {
			t.Errorf("%q became %q", all.Global, again.Global)
		}
	})
}

// wrap breaks a value as qconf does without SGE_SINGLE_LINE: after a comma or at a blank.
// Each bit of breaks decides one such place.
func wrap(value string, breaks uint64) string {
	return regexp.MustCompile(`[, ]`).ReplaceAllStringFunc(value, func(separator string) string {
		breakHere := breaks&1 == 1
		breaks >>= 1
		if !breakHere {
			return separator
		}
		return strings.TrimSpace(separator) + " \\\n                      "
	})
}

// A queue's default and overrides are read as they were written, wrapped or not.
func FuzzQueueOverrides(f *testing.F) {
	f.Add("root@/opt/prolog -v", "node01", "/opt/other --cards=0,1 qname", uint64(0))
	f.Add("slots=4,gpu=2(0,1)", "@gpus", "gpu=4(0 1 2 3),a=[xy]", uint64(0b101101))
	f.Add("NONE", "a.example.org", "none", uint64(3))
	const plain = `[^\s\pZ\pC,()\[\]]`
	const word = plain + `+(\(` + plain + `+([, ]` + plain + `+)*\)|\[` + plain + `+\])?`
	isValue := regexp.MustCompile(`^` + word + `([, ]` + word + `)*$`).MatchString
	isTarget := regexp.MustCompile(`^@?[\w.-]+$`).MatchString
	f.Fuzz(func(t *testing.T, standard, target, override string, breaks uint64) {
		if !isValue(standard) || !isValue(override) || !isTarget(target) {
			return
		}
		value := standard + ",[" + target + "=" + override + "],[last=NONE]"
		queues := parseObjects("qname a.q\nprolog   "+wrap(value, breaks)+"\nslots 8\n", "qname")
		if len(queues) != 1 || !slices.Equal(queues[0], Object{{"qname", "a.q"}, {"prolog", value}, {"slots", "8"}}) {
			t.Fatalf("%q was read as %q", wrap(value, breaks), queues)
		}
		gotStandard, got := Overrides(value)
		if gotStandard != emptyIfNone(standard) || !slices.Equal(got, Object{{target, emptyIfNone(override)}, {"last", ""}}) {
			t.Errorf("%q was split into %q and %q", value, gotStandard, got)
		}
	})
}
