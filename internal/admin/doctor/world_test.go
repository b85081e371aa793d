package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/admin/events"
	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/file"
	"gpusensor/qconf"
)

// world is facts that a test can change. Doctor runs on node01, which has four T4s, is in gpu.q and
// is the qmaster. The configuration and setup's files are real ones, in the CommonDir.
type world struct {
	facts
	t *testing.T
}

const (
	program  = "/usr/bin/gpusensor"
	launcher = "root@/usr/bin/gpusensor-hook "
	fourT4s  = "load_avg=0 cuda.count=4 cuda.healthy=4 cuda.error=0 cuda.hook=1 cuda.confinement=ok cuda.driver=615.1 " +
		"cuda.model=Tesla_T4 cuda.mem=17179869184 cuda.cc=7.5 cuda.cards=v1/Tesla_T4:n4:s16384:a15110:c75 " +
		"cuda.ordered=0"
)

// with applies "name=value name=value" to an object. An empty value removes the entry.
func with(object cluster.Object, entries string) cluster.Object {
	for entry := range strings.FieldsSeq(entries) {
		if name, value, _ := strings.Cut(entry, "="); value == "" {
			object = object.Without(name)
		} else {
			object = object.With(name, value)
		}
	}
	return object
}

// freshWorld has a sensor that reports, and nothing else of gpusensor's.
func freshWorld(t *testing.T) *world {
	w := &world{t: t}
	w.CommonDir, w.qmaster, w.MayWrite = t.TempDir(), "node01", true
	w.SharesWithQmaster = true
	w.configure("")
	w.Hosts = []cluster.Host{{Name: "node01", Load: with(nil, fourT4s)}}
	w.Local, w.Access = map[string]cluster.Object{}, cluster.Access{Admin: []string{"node01"}}
	w.Supplies = []qstat.Supply{{}}
	w.addQueue("gpu.q", "slots=16")
	w.here = thisHost{name: "node01", handsOutCards: true, confinement: &confinement{}}
	for i := range 4 {
		card := gpu.Device{Properties: gpu.Properties{UUID: fmt.Sprint("GPU-", i)}}
		w.here.snapshot.Devices = append(w.here.snapshot.Devices, card)
		w.here.view.Cards = append(w.here.view.Cards, state.Card{Index: i, Device: card})
	}
	return w
}

// soundWorld is as setup leaves it.
func soundWorld(t *testing.T) *world {
	w := freshWorld(t)
	w.runSetup(plan.Intent{}, false)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) path(name string) string { return filepath.Join(w.CommonDir, name) }

// write returns the path.
func (w *world) write(name, content string) string {
	w.must(os.WriteFile(w.path(name), []byte(content), 0o644))
	return w.path(name)
}

func (w *world) remove(name string)    { w.must(os.Remove(w.path(name))) }
func (w *world) configure(keys string) { w.write("config.yaml", "version: 1\n"+keys+"\n") }
func (w *world) reports(load string)   { w.Hosts[0].Load = with(w.Hosts[0].Load, load) }
func (w *world) setValues(of string)   { w.Hosts[0].Values = with(w.Hosts[0].Values, of) }
func (w *world) setGlobal(of string)   { w.Global = with(w.Global, of) }
func (w *world) card() *state.Card     { return &w.here.view.Cards[2] }

func (w *world) addQueue(name, entries string) {
	queue := with(nil, "qname="+name+" "+entries)
	w.Queues = append(w.Queues, queue)
	w.Instances = append(w.Instances, cluster.Instance{Queue: name, Host: "node01", Object: queue})
	instance := qstat.QueueInstance{Name: name + "@node01", Queue: name, Host: "node01"}
	w.Supplies[0].Instances = append(w.Supplies[0].Instances, instance)
}

// setQueue sets an entry of the queue that was added last.
func (w *world) setQueue(name, value string) {
	last := len(w.Queues) - 1
	w.Queues[last] = w.Queues[last].With(name, value)
	w.Instances[last].Object = w.Queues[last]
}

// define adds a complex, or replaces its namesake.
func (w *world) define(row string) {
	const heading = "#name shortcut type relop requestable consumable default urgency\n"
	parsed, err := qconf.ParseComplexes(heading + row + "\n")
	w.must(err)
	isReplaced := func(old qconf.Complex) bool { return old.Name == parsed.Rows[0].Name }
	w.Complexes.Rows = append(slices.DeleteFunc(w.Complexes.Rows, isReplaced), parsed.Rows[0])
}

// editSite changes the site file, which node01 then has too.
func (w *world) editSite(edit func(*site.Site)) {
	w.refresh()
	edit(&w.Stored)
	w.must(file.WriteState(site.Path(w.CommonDir), w.Stored))
	w.reports("cuda.site=" + w.Stored.Sum())
}

// refresh does what read does, without Grid Engine.
func (w *world) refresh() {
	w.readConfiguration(w.path("config.yaml"), w.CommonDir)
	w.journal, w.journalError = events.Load(w.CommonDir)
	w.JoinInstances()
	w.Site = w.Stored.WithComplexes(w.Complexes)
	w.recallIntent(program)
	w.derive()
}

func (w *world) report() Report {
	w.refresh()
	return judge(&w.facts)
}

// runSetup makes setup's changes to the values. It adds no copies of queues.
func (w *world) runSetup(intent plan.Intent, force bool) {
	w.refresh()
	goal := intent.Goals(w.goals[0].Options)[0]
	goal.Force, goal.UsageDir = force, plan.NoUsageDir
	wanted, err := plan.Want(goal, w.State)
	w.must(err)
	for _, c := range plan.Diff(w.State, wanted).Changes {
		switch changes := []plan.Change{c}; {
		case c.Kind == plan.ComplexKind:
			w.define(c.After)
		case c.Kind == plan.HostKind && c.Object == plan.Global:
			w.GlobalHost.Values = plan.Patch(w.GlobalHost.Values, changes)
		case c.Kind == plan.HostKind:
			w.Hosts[0].Values = plan.Patch(w.Hosts[0].Values, changes)
		case c.Kind == plan.ConfigurationKind && c.Object == plan.Global:
			w.Global = plan.Patch(w.Global, changes)
		case c.Kind == plan.ConfigurationKind:
			w.Local[c.Object] = plan.Patch(w.Local[c.Object], changes)
		case c.Kind == plan.QueueKind && c.IsHook():
			w.setQueue(c.Entry, c.After)
		case c.Kind == plan.EnvironmentKind && c.Entry == "":
			w.Environments = append(w.Environments, plan.NewEnvironment(c.Object, w.Flavour, nil))
			w.Record.Expect([]plan.Step{{Recorded: changes}})
			w.must(w.Record.Save(w.CommonDir))
		case c.Kind == plan.ScriptKind:
			if w.must(file.Remove(c.Object)); c.After != "" {
				w.must(os.WriteFile(c.Object, []byte(c.After), 0o755))
			}
		case c.Kind == plan.SchedulerKind:
			w.SchedulerConfiguration = plan.Patch(w.SchedulerConfiguration, changes)
		case c.Kind == plan.QuotaKind:
			w.Quotas = cluster.ParseQuotas(c.After)
		case c.Kind == plan.SiteKind:
			w.editSite(func(s *site.Site) { *s = wanted.Site; s.NoUsageDir = true })
		}
	}
}
