package jsv

import (
	"strings"
	"testing"
)

// The lines are those that both flavours send.
func TestInteractiveJobsAreToldFromOthers(t *testing.T) {
	const server = "PARAM CLIENT qmaster|"
	for lines, interactive := range map[string]bool{
		"PARAM CLIENT qrsh|PARAM CMDNAME true":                                       true,
		"PARAM CLIENT qsub|PARAM CMDNAME true":                                       false,
		server + "PARAM CMDNAME NONE":                                                true,
		server + "PARAM CMDNAME echo|ENV ADD QRSH_COMMAND echo\xffa\xffb":            true,
		server + "PARAM CMDNAME echo $HOME|ENV ADD QRSH_COMMAND echo $HOME":          true,
		server + `PARAM CMDNAME printf a\n|ENV ADD QRSH_COMMAND printf a\\n`:         true,
		server + `PARAM CMDNAME cd|pwd|ENV ADD QRSH_COMMAND cd\npwd`:                 true,
		server + "PARAM CMDNAME true|PARAM o /dev/null|PARAM e /dev/null":            false,
		server + "PARAM CMDNAME job|ENV ADD QRSH_COMMAND jobs":                       false, // qsub -V inside qrsh
		server + "PARAM CMDNAME bash|PARAM CMDARG0 job.sh|ENV ADD QRSH_COMMAND bash": false,
	} {
		var s submission
		s.reset()
		for line := range strings.SplitSeq(lines, "|") {
			s.add([]byte(line), false)
		}
		if got := s.toJob().Interactive; got != interactive {
			t.Errorf("%q: got %v", lines, got)
		}
	}
}

func TestChangesAreNotedInTheJobsContext(t *testing.T) {
	p := start(t, "version: 1\npolicy: {queues: {a.q: {}, b.q: {}}}")
	want(t, p.submit("N x"), "PARAM ac gpusensor_added=-q a.q;b.q\n")
	want(t, p.submit("ac gpusensor_added=-r n,a=b", "N x"), "PARAM ac a=b,gpusensor_added=-r n -q a.q;b.q\n")
	for _, context := range []string{"a=two\nlines", "a=" + strings.Repeat("x", maxCorrection)} {
		reply := p.submit("ac "+context, "N x")
		if strings.Contains(reply, "PARAM ac") || !strings.Contains(reply, "CORRECT") {
			t.Errorf("for a context that cannot be sent back: %.200s", reply)
		}
	}
}
