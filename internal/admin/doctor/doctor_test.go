package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/state"
	"gpusensor/qconf"
)

// object reads "name=value name=value".
func object(entries string) (o cluster.Object) {
	for entry := range strings.FieldsSeq(entries) {
		name, value, _ := strings.Cut(entry, "=")
		o = o.With(name, value)
	}
	return o
}

const (
	fourT4s  = "load_avg=0 cuda.count=4 cuda.healthy=4 cuda.error=0 cuda.hook=1 cuda.model=Tesla_T4 cuda.mem=17179869184 cuda.cc=7.5 "
	t4Values = "cuda.model=Tesla_T4 cuda.mem=16G cuda.cc=7.5 "
	hook     = "root@/usr/bin/gpusensor-hook "
)

// oneHost returns the facts of a cluster whose only host, node01, is in the queue gpu.q.
func oneHost(load, values string) (f facts) {
	f.Complexes = qconf.ComplexList{Rows: []qconf.Complex{
		{Name: "gpu", Type: "INT", Consumable: "JOB"}, {Name: "cuda.model", Type: "CSTRING"}, {Name: "cuda.mem", Type: "MEMORY"}, {Name: "cuda.cc", Type: "DOUBLE"},
	}}
	f.Hosts = []cluster.Host{{Name: "node01", Load: object(load), Values: object(values)}}
	f.Global = object("load_sensor=/usr/bin/gpusensor")
	queue := object("qname=gpu.q").With("prolog", hook+"prolog").With("epilog", hook+"epilog")
	f.Queues, f.Instances = []cluster.Object{queue}, []cluster.Instance{{Queue: "gpu.q", Host: "node01", Object: queue}}
	f.JoinInstances()
	return newDoctor().complete(f)
}

func newDoctor() *doctor {
	d := &doctor{config: config.Default(), site: site.New("gpu"), reporter: reporter{report: &Report{}, hosts: []string{"node01"}}}
	d.Cluster.Env = []string{"SGE_ROOT=/nowhere"}
	return d
}

// wantFindings runs a check, whose report must have want, or no finding if that is "".
func wantFindings(t *testing.T, want string, check func(*doctor)) {
	t.Helper()
	d := newDoctor()
	d.section("")
	check(d)
	got := d.report.Text(false)
	if found := strings.Contains(got, "WRONG") || strings.Contains(got, "note "); found != (want != "") || !strings.Contains(got, want) {
		t.Errorf("want %q, got:\n%s", want, got)
	}
}

func TestCapacities(t *testing.T) {
	for _, c := range []struct{ load, values, want string }{
		{fourT4s, t4Values + "gpu=4", ""},
		{fourT4s, t4Values, "none on node01"},
		{fourT4s, t4Values + "gpu=5", "node01 has gpu=5 but 4 GPUs\n       fix: gpusensor setup --force --hosts node01"},
		{fourT4s + "cuda.unusable=1", t4Values + "gpu=4", "but 3 GPUs in service"},
		{fourT4s + "cuda.unusable=1 cuda.drained=1", t4Values + "gpu=4", "note   capacities: 1 GPU drained on node01"},
		{fourT4s + "cuda.mig=1 cuda.healthy=3", t4Values, "node01 has 1 faulty GPU"},
		{fourT4s + "cuda.mig=1", t4Values, ""},
		{fourT4s, t4Values + "gpu=4 cuda.cc=12", "does not match the hardware on node01"},
		{"load_avg=0 cuda.count=0 cuda.healthy=0 cuda.error=0", "gpu=2", "has gpu=2, but no GPU"},
		{"", t4Values + "gpu=4", ""}, // nothing is concluded from a host that is down
	} {
		wantFindings(t, c.want, func(d *doctor) { d.checkCapacities(oneHost(c.load, c.values)) })
	}
}

func TestSensors(t *testing.T) {
	for load, want := range map[string]string{
		fourT4s:                 "",
		"":                      "no execd is heard from on node01",
		"load_avg=0":            "not reporting on node01",
		fourT4s + "cuda.slow=1": "slow GPUs on node01",
		fourT4s + "cuda.error=9 cuda.strerror=Driver_Not_Loaded": "Driver Not Loaded\n       fix: on the host: modprobe nvidia",
	} {
		wantFindings(t, want, func(d *doctor) { d.checkSensors(oneHost(load, "gpu=4")) })
	}
}

func TestHooks(t *testing.T) {
	for prolog, want := range map[string]string{
		hook + "prolog":                  "fix: qconf -as node01",
		"NONE":                           "fix: gpusensor setup --hosts node01",
		"root@/usr/bin/gpusensor prolog": "run without gpusensor-hook",
		"sgeadmin@/usr/bin/gpusensor-hook prolog": "not run as root",
	} {
		f := oneHost(fourT4s, "gpu=4")
		f.Instances[0].Object = f.Instances[0].With("prolog", prolog)
		wantFindings(t, want, func(d *doctor) { d.checkHooks(f) })
	}
}

func TestStoredKindsOfQueuesAndTheGlobalHost(t *testing.T) {
	f := oneHost(fourT4s, t4Values+"gpu=4")
	f.GlobalHost.Values = object("cuda.cc=0 cuda.mem=16G")
	wantFindings(t, "the global host has cuda.cc=0,", func(d *doctor) { d.checkCapacities(f) })
	f = oneHost(fourT4s, t4Values+"gpu=4")
	f.Hosts[0].Instances[0].Object = object("complex_values=cuda.mem=0")
	wantFindings(t, "the stored cuda.mem does not match the hardware in gpu.q@node01", func(d *doctor) { d.checkCapacities(f) })
}

func TestRemedyIsWhatSetupWouldDo(t *testing.T) {
	const split = fourT4s + "cuda.mig=4 cuda.cards=v1/Tesla_T4:n4:s16384:a15110:c75:m1 cuda.profiles=v1/1g.10gb:n7 "
	for _, c := range []struct{ load, values, want string }{
		{split, t4Values, "not those that setup counted\n       fix: gpusensor setup --hosts node01"},
		{split, t4Values + "gpu=7", "not those that setup counted\n       fix: gpusensor setup --force --hosts node01"},
		{fourT4s, t4Values, "no GPU job runs there\n       fix: gpusensor setup --hosts node01"},
		{fourT4s, t4Values + "gpu=5(0-4)", "but 4 GPUs\n       fix: qconf -me node01"},
	} {
		wantFindings(t, c.want, func(d *doctor) { d.checkCapacities(oneHost(c.load, c.values)) })
	}
}

func TestFindingsHaveTheirHosts(t *testing.T) {
	d := newDoctor()
	d.checkCapacities(oneHost(fourT4s+"cuda.unusable=1 cuda.drained=1", "gpu=5"))
	var got []string
	for _, f := range d.report.without([]string{"capacity-wrong"}).Findings {
		got = append(got, fmt.Sprint(f.Name, " ", f.Severity, " ", f.Hosts))
	}
	if want := []string{"capacity-wrong problem [node01]", "cards-drained note [node01]", "stored-model-wrong problem [node01]"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if left := d.report.without([]string{"cards-drained"}).Findings; len(left) != 2 {
		t.Errorf("got %+v", left)
	}
}

func TestEveryNoteCanBeSilenced(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	var names []string
	for _, file := range files {
		source, _ := os.ReadFile(file)
		for _, call := range regexp.MustCompile(`\.note(?:On)?\("([^"]*)"`).FindAllSubmatch(source, -1) {
			names = append(names, string(call[1]))
		}
	}
	if names = distinct(names); !slices.Equal(names, noteNames) {
		t.Errorf("the notes are %q", names)
	}
}

func TestEachFaultHasItsRemedy(t *testing.T) {
	for want, fault := range map[string]gpu.State{
		"":                             {},
		"reboot it":                    {Lost: gpu.Fault{Code: 15}},
		"restart nvidia-fabricmanager": {FabricDown: "has not started"},
		"restart nvidia-imex":          {RecoveryAction: 5},
		"nvidia-smi -r -i 2":           {HardwareXID: 48, FabricDown: "has not started"},
		"nvidia-smi -i 2 -c DEFAULT":   {ComputeMode: gpu.Known(2)},
		"ps -fp 4711":                  {Processes: gpu.Known([]int{4711})},
	} {
		card := state.Card{Index: 2, Device: gpu.Device{Properties: gpu.Properties{UUID: "GPU-2"}, State: fault}}
		wantFindings(t, want, func(d *doctor) { d.checkCard(card, true) })
	}
}
