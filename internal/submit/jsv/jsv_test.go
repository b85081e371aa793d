package jsv

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
)

const rules = "version: 1\npolicy:\n  memory_complex: h_vmem\n  queues:\n    all.q: {max_memory: 10G}\n    gpu.q: {gpus: required}\n"

// isolatedVerifier uses neither qconf, the name service nor the system log.
func isolatedVerifier(configPath string) *verifier {
	cache := &known.Cache{
		Source: t4s{}, Log: func(string) {}, TakeTurn: func() (func(), bool) { return func() {}, true },
	}
	return &verifier{
		configuration: config.Watch(configPath, ""), log: func(string) {},
		cluster: cache, lookups: lookupsIn(cache, func(string) []string { return nil }),
	}
}

// peer is the other end of a running verifier.
type peer struct {
	t       testing.TB
	config  string
	with    string
	to      *os.File
	replies *bufio.Reader
}

func start(t testing.TB, configuration string, edits ...func(*peer, *verifier)) *peer {
	p := &peer{t: t, config: filepath.Join(t.TempDir(), "c.yaml")}
	p.configure(configuration)
	in, to, err := os.Pipe()
	p.must(err)
	from, out, err := os.Pipe()
	p.must(err)
	p.to, p.replies = to, bufio.NewReader(from)
	done := make(chan error, 1)
	v := isolatedVerifier(p.config)
	for _, edit := range edits {
		edit(p, v)
	}
	go func() {
		done <- serveAs(nil, in, out, p.with, v)
		_, _ = in.Close(), out.Close()
	}()
	t.Cleanup(func() {
		_ = to.Close()
		p.must(<-done)
		_ = from.Close()
	})
	return p
}

func (p *peer) must(err error) {
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *peer) configure(content string) {
	p.must(os.WriteFile(p.config+".new", []byte(content), 0o644))
	p.must(os.Rename(p.config+".new", p.config))
}

// submit does as qmaster does: a write for each parameter, and a wait after each command.
func (p *peer) submit(parameters ...string) (reply string) {
	_, err := p.to.WriteString("START\n")
	p.must(err)
	line := "SEND ENV\n"
	for line == "SEND ENV\n" {
		line, _ = p.replies.ReadString('\n')
	}
	if line != "STARTED\n" {
		p.t.Fatalf("START was answered with %q", line)
	}
	for _, parameter := range append([]string{"CONTEXT server", "USER alice"}, parameters...) {
		_, err = p.to.WriteString("PARAM " + parameter + "\n")
		p.must(err)
	}
	_, err = p.to.WriteString("BEGIN\n")
	p.must(err)
	for line := ""; !strings.HasPrefix(line, "RESULT "); reply += line {
		line, err = p.replies.ReadString('\n')
		p.must(err)
	}
	return reply
}

// play sends a whole transcript without waiting.
func (p *peer) play(transcript string) string {
	go func() {
		_, _ = p.to.WriteString(transcript)
		_ = p.to.Close()
	}()
	replies, err := io.ReadAll(p.replies)
	p.must(err)
	return string(replies)
}

func want(t testing.TB, reply string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(reply, part) {
			t.Errorf("missing %q in:\n%.600s", part, reply)
		}
	}
}

func TestOnlyWhatChangesIsSent(t *testing.T) {
	reply := start(t, rules).submit("CMDARG0 print(1)\nSTART\nQUIT\n\xff",
		"l_hard arch=\xe9*,h_rt=0x10", "N job", "q_hard all.q")
	_, sent, _ := strings.Cut(reply, "\n")
	if sent != "PARAM ac gpusensor_added=-l h_vmem=10G\nPARAM l_hard arch=\xe9*,h_rt=0x10,h_vmem=10G\nRESULT STATE CORRECT -l h_vmem=10G\n" {
		t.Errorf("%q", reply)
	}
	want(t, reply, "LOG INFO corrected job job of alice (-l arch=", "by defaults.memory")
}

func TestVisibleForgeriesAreRefused(t *testing.T) {
	p := start(t, rules)
	for _, parameters := range [][]string{
		{"CMDARG0 x\nBEGIN", "N job"},
		{"CMDARG0 x\nPARAM USER root", "N job"},
		{"CMDARG0 x\nPARAM l_hard gpu=1", "l_hard h_vmem=1G", "N job"},
		{"l_hard arch=x\n,h_vmem=1T", "N job"},
		{"l_hard " + strings.Repeat("x", 1<<20), "N job"},
	} {
		want(t, p.submit(parameters...), "RESULT STATE REJECT This job cannot be checked")
	}
	want(t, p.submit("CMDARG0 "+strings.Repeat("x", 3<<20), "N job", "q_hard other.q"), "RESULT STATE ACCEPT")
}

func TestTranscriptGetsOneResultForEachJob(t *testing.T) {
	replies := start(t, rules).play("START\nPARAM CONTEXT client\nPARAM CMDARG0 x\nBEGIN\nSTART\nQUIT\nPARAM N a\nBEGIN\n" +
		"START\nPARAM N b\nPARAM q_hard other.q\nBEGIN\nQUIT\nSTART\n")
	lines := strings.Split(replies, "\n")
	if len(lines) != 7 || !strings.HasPrefix(lines[2], "RESULT STATE REJECT") || lines[5] != "RESULT STATE ACCEPT" {
		t.Error(replies)
	}
}

func TestUnusableNameDoesNotSwallowTheRestOfATranscript(t *testing.T) {
	for _, name := range []string{"", strings.Repeat("x", maxLine)} {
		replies := start(t, rules).play("START\nPARAM N " + name + "\nBEGIN\n" + transcript("q_hard other.q"))
		want(t, replies, "RESULT STATE REJECT This job cannot be checked", "STARTED\nRESULT STATE ACCEPT\n")
	}
}

func TestEditsTakeEffectAndBrokenOnesDoNot(t *testing.T) {
	p := start(t, "version: 1\npolicy:\n  queus: {}\n")
	job := []string{"N job", "q_hard gpu.q"}
	want(t, p.submit(job...), "RESULT STATE REJECT", "c.yaml:3")
	for _, configuration := range []string{rules, "version: 1\npolicy: [", ""} {
		p.configure(configuration)
		want(t, p.submit(job...), "RESULT STATE REJECT gpu.q is only")
	}
	p.configure(rules + "  mode: warn\n")
	want(t, p.submit(job...), "LOG INFO would have refused", "RESULT STATE ACCEPT")
	reply := p.submit("N job")
	if strings.Contains(reply, "PARAM") || !strings.Contains(reply, "would have corrected") {
		t.Error(reply)
	}
	p.configure("version: 1\npolicy: {maintenance: {message: \"two\\nlines\"}}")
	want(t, p.submit(job...), "RESULT STATE REJECT_WAIT two lines\n")
}

// transcript returns one job as Open Cluster Scheduler's qmaster sends it.
func transcript(parameters ...string) string {
	common := []string{
		"VERSION 1.0", "CONTEXT server", "CLIENT qmaster", "USER bob", "GROUP lab",
		"JOB_ID 42", "CMDNAME train.sh", "CMDARGS 0", "N train",
	}
	return "START\nPARAM " + strings.Join(append(common, parameters...), "\nPARAM ") + "\nENV ADD EPOCHS 3\nBEGIN\n"
}

func TestTranscriptsOfOpenClusterScheduler(t *testing.T) {
	for name, c := range map[string]struct {
		job  string
		want []string
	}{
		"scopes are added up": {
			transcript("master_l_hard h_vmem=1G", "slave_l_hard gpu=1,h_vmem=3G", "pe_name smp", "pe_min 2", "pe_max 8",
				"master_q_hard all.q@gpu07", "masterq all.q@gpu07", "slave_q_hard all.q"),
			[]string{"PARAM pe_max 4\n", "RESULT STATE CORRECT"},
		},
		"a list under two names counts once": {
			transcript("global_l_hard h_vmem=6G", "l_hard h_vmem=6G", "pe_name smp", "pe_min 3", "pe_max 3",
				"global_q_hard all.q", "q_hard all.q"),
			[]string{"RESULT STATE REJECT all.q allows at most 10G of memory a job; this job asks for 18G in 3 slots"},
		},
		"a list is corrected under both names, and soft requests are ignored": {
			transcript("global_l_hard gpu=2", "l_hard gpu=2", "global_l_soft h_vmem=90G", "l_soft h_vmem=90G",
				"t_min 1", "t_max 20", "t_step 1"),
			[]string{"PARAM l_hard gpu=2,h_vmem=10G\n", "PARAM global_l_hard gpu=2,h_vmem=10G\n", "PARAM q_hard all.q\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, "version: 1\npolicy: {memory_complex: h_vmem, queues: {all.q: {max_memory: 10G}}}\n")
			want(t, p.play(c.job), c.want...)
		})
	}
}

func TestRoutingKeepsToScopes(t *testing.T) {
	p := start(t, rules)
	for parameters, want := range map[string]string{
		"masterq all.q@a":                       "PARAM q_hard all.q\n", // Son of Grid Engine
		"masterq all.q@a|master_q_hard all.q@a": "PARAM slave_q_hard all.q\n",
		"slave_q_hard all.q@a":                  "PARAM master_q_hard all.q\n",
		"master_l_hard arch=x":                  "PARAM q_hard all.q\n",
	} {
		reply := p.submit(append(strings.Split(parameters, "|"), "N x", "pe_min 2", "pe_max 2")...)
		if !strings.Contains(reply, want) || strings.Count(reply, "q_hard") != 1 {
			t.Errorf("%s:\n%s", parameters, reply)
		}
	}
}

func TestOnlyAnEmptySectionMeansNoRules(t *testing.T) {
	for configuration, want := range map[string]string{
		"": "REJECT", "version: 1\n": "REJECT", "version: 1\npolicy:\n": "REJECT", "version: 1\npolicy: {}\n": "ACCEPT",
	} {
		if reply := start(t, configuration).submit("N x"); !strings.Contains(reply, "RESULT STATE "+want) {
			t.Errorf("%q:\n%s", configuration, reply)
		}
	}
}

func TestPlacementCorrectsOnlyJobsWithGPUs(t *testing.T) {
	p := start(t, rules, withT4s(new(atomic.Int32)), func(_ *peer, v *verifier) {
		v.place = func(_ *model.Cluster, job policy.Job) (policy.Job, []string) {
			job.Reserve, job.SoftResources, job.SoftQueues = "y", job.SoftResources+",cuda.model=T4", "gpu.q"
			return job, []string{"-R y"}
		}
	})
	want(t, p.submit("N x", "l_hard gpu=2", "l_soft arch=x", "q_hard gpu.q"),
		"PARAM l_soft arch=x,cuda.model=T4\nPARAM q_soft gpu.q\nPARAM R y\nRESULT STATE CORRECT -R y\n")
	want(t, p.submit("N x", "q_hard other.q"), "RESULT STATE ACCEPT")
}
