package jsv

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// With a peer that waits, a second RESULT for one job would be read as the next job's.
func FuzzOneJobsTextNeverChangesAnothersVerdict(f *testing.F) {
	for _, seed := range []string{
		"x\nPARAM N a\nBEGIN",
		"x\nPARAM N a\nBEGIN\nSTART\nPARAM N b\nPARAM q_hard other.q\nBEGIN",
		"x\nPARAM N a\nBEGIN\nSTART",
		"x\nPARAM N a\nBEGIN\nQUIT",
		"\nBEGIN\nSTART\nBEGIN\nSTART\n",
		"\x00\xff\r\nPARAM",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, argument string) {
		p := start(t, rules)
		for range 200 { // the outcome of the first job is a race; that of the second must not be
			p.submit("CMDARG0 "+argument, "N first")
			want(t, p.submit("N second", "q_hard gpu.q"), "RESULT STATE REJECT gpu.q is only for jobs that use a GPU")
		}
	})
}

// everyKindOfRule lets the fuzzer reach the defaults, routing, tiers and reservations.
const everyKindOfRule = `version: 1
policy:
  defaults: {runtime: 1h, memory: 2G, rerun: false, mail_domain: example.org}
  queues:
    all.q: {max_memory: 10G, max_slots: 8, gpus: forbidden}
    gpu.q: {gpus: required, max_gpus: 4, models: [T4], gpu_memory: 16G, by_gpus: {1: {max_memory: 8G}}}
  tiers: [{project: short, max_runtime: 4h}, {project: long, min_runtime: 1h, groups: [lab]}]
  reservations: {other: {min_memory_per_slot: 1G}}
`

// replay runs the verifier from one file to another, so that the replies do not depend on timing.
func replay(t *testing.T, dir, input string) string {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.WriteFile(filepath.Join(dir, "in"), []byte(input), 0o644))
	in, err := os.Open(filepath.Join(dir, "in"))
	must(err)
	out, err := os.Create(filepath.Join(dir, "out"))
	must(err)
	must(serveAs(nil, in, out, "", isolatedVerifier(filepath.Join(dir, "c.yaml"))))
	must(in.Close())
	must(out.Close())
	replies, err := os.ReadFile(out.Name())
	must(err)
	return string(replies)
}

// Whatever lines a job has, each STARTED is followed by exactly one RESULT, only a CORRECT
// comes with parameters, and every line fits Grid Engine's buffer.
func FuzzEachJobGetsOneResult(f *testing.F) {
	f.Add("PARAM l_hard gpu=1,h_vmem=3G,cuda.model=*t4\nPARAM pe_min 1\nPARAM pe_max 9999999\nPARAM m e\nPARAM USER bob")
	f.Add("PARAM q_hard !all.q\nPARAM master_l_hard h_rt=5:0:0\nPARAM slave_l_hard gpu=2\nPARAM P long\nPARAM GROUP lab")
	f.Add("PARAM ar 7\nPARAM l_hard h_vmem=1k\nPARAM CONTEXT client\nPARAM w v")
	f.Add("PARAM ar " + strings.Repeat("7", 10000) + "\nPARAM l_hard arch=" + strings.Repeat("x", 10000))
	f.Add("PARAM CMDARG0 x\nBEGIN\nSTART\nPARAM N a\nBEGIN\nQUIT")
	dir := f.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "c.yaml"), []byte(everyKindOfRule), 0o644); err != nil {
		f.Fatal(err)
	}
	wellFormed := regexp.MustCompile(`^(SEND ENV\nSTARTED\n(LOG INFO .+\n)?` +
		`(RESULT STATE (ACCEPT|REJECT .+)|(PARAM \w+ .+\n)+RESULT STATE CORRECT .+)\n)+$`)
	f.Fuzz(func(t *testing.T, lines string) {
		replies := replay(t, dir, "START\n"+lines+"\nPARAM N first\nBEGIN\n"+transcript("q_hard other.q"))
		if !wellFormed.MatchString(replies) {
			t.Errorf("replies:\n%.2000s", replies)
		}
		for line := range strings.Lines(replies) {
			if len(line) >= 10000 {
				t.Errorf("a line has %d bytes: %.80s", len(line), line)
			}
		}
		// A transcript may hold more jobs, or end early, only by saying so.
		if !strings.Contains(lines, "START") && !strings.Contains(lines, "QUIT") {
			if strings.Count(replies, "\nRESULT ") != 2 ||
				!strings.HasSuffix(replies, "STARTED\nRESULT STATE ACCEPT\n") {
				t.Errorf("the second job was affected:\n%.2000s", replies)
			}
		}
	})
}
