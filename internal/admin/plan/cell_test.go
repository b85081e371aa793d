package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// What hosts report of their cards.
const (
	sound    = ",cuda.error=0,cuda.hook=1,cuda.confinement=ok"
	fourH100 = "cuda.count=4,cuda.healthy=4,cuda.model=H100,cuda.mem=80G,cuda.cc=9.0,cuda.cards=v1/H100:n4:s81920:a81000:c90" + sound
	mixed    = "cuda.count=3,cuda.healthy=3,cuda.model=mixed,cuda.mem=16G,cuda.cc=7.5," +
		"cuda.cards=v1/H100:n2:s81920:a81000:c90/Tesla_T4:n1:s16384:a15000:c75" + sound
	withMIG = "cuda.count=2,cuda.healthy=2,cuda.mig=1,cuda.model=H100,cuda.mem=80G,cuda.cc=9.0,cuda.profiles=v1/1g.10gb:n7," +
		"cuda.cards=v1/H100:n1:s81920:a81000:c90/H100:n1:s81920:a81000:c90:m1" + sound
	noCards = "cuda.count=0,cuda.healthy=0" + sound
)

const program = "/usr/bin/gpusensor"

// cell is a cluster's configuration as values, in which steps can be taken. Its hosts are a, b and so
// on, all in the queue all.q. Each reports as soon as it has the sensor.
type cell struct {
	cluster.State
	t       testing.TB
	dir     string
	reports map[string]string
	jobs    []qstat.Row
	members map[string][]string
}

func newCell(t testing.TB, reports ...string) *cell {
	c := &cell{t: t, dir: t.TempDir(), reports: map[string]string{}}
	c.Global = cluster.ParseAssignments("load_sensor=none,prolog=none,epilog=none,shepherd_cmd=none,jsv_url=none,jsv_allowed_mod=h")
	c.SchedulerConfiguration = cluster.ParseAssignments("max_reservation=0,default_duration=INFINITY")
	c.Local = map[string]cluster.Object{}
	for i, report := range reports {
		name := strconv.FormatInt(int64(10+i), 36)
		c.Hosts, c.reports[name] = append(c.Hosts, cluster.Host{Name: name}), report
	}
	c.Access.Admin = cluster.HostNames(c.Hosts)
	queue := cluster.ParseAssignments(
		"qname=all.q,qtype=BATCH,pe_list=NONE,slots=16,prolog=NONE,epilog=NONE,complex_values=NONE,initial_state=default")
	c.Queues = []cluster.Object{queue.With("hostlist", strings.Join(c.Access.Admin, " "))}
	return c
}

// set changes values as an administrator would, given as in "queue/all.q/prolog=/site".
func (c *cell) set(values ...string) *cell {
	for _, value := range values {
		address, after, _ := strings.Cut(value, "=")
		parts := strings.Split(address+"/", "/")
		c.change([]Change{{Address{Kind(parts[0]), parts[1], parts[2]}, "", after}})
	}
	return c
}

func (c *cell) read() State {
	s := State{Cluster: model.Cluster{State: c.State, Jobs: c.jobs}, HeadNode: HeadNode{MayWrite: true}}
	s.SharesWithQmaster, s.Members = true, c.members
	s.Hosts, s.Queues, s.Local = slices.Clone(c.Hosts), slices.Clone(c.Queues), maps.Clone(c.Local)
	var err error
	if s.Files, err = LoadFiles(c.dir, site.DefaultCount, c.State); err != nil {
		c.t.Fatal(err)
	}
	for i, host := range s.Hosts {
		s.Hosts[i].Load = cluster.ParseAssignments("load_avg=0")
		if HasSensor(c.Setting(host.Name, loadSensor)) {
			load := "load_avg=0,cuda.site=" + s.Stored.Digest + "," + c.reports[host.Name]
			s.Hosts[i].Load = cluster.ParseAssignments(load)
		}
	}
	for _, queue := range c.Queues {
		for _, host := range cluster.SplitList(queue.Get("hostlist")) {
			instance := cluster.Instance{Queue: queue.Get("qname"), Host: host}
			for _, entry := range queue {
				value, overrides := cluster.Overrides(entry.Value)
				if own, has := overrides.Lookup(host); has {
					value = own
				}
				instance.Object = instance.With(entry.Name, value)
			}
			s.Instances = append(s.Instances, instance)
		}
	}
	s.JoinInstances()
	return s
}

// change does what qconf would.
func (c *cell) change(changes []Change) {
	for _, of := range ByObject(changes) {
		name, value := of[0].Object, of[0].After
		whole, isWhole := OfWhole(of)
		switch isGone := isWhole && whole.After == ""; of[0].Kind {
		case ComplexKind:
			list, _ := qconf.ParseComplexes(value)
			c.Complexes.Rows = slices.DeleteFunc(slices.Clone(c.Complexes.Rows), func(row qconf.Complex) bool {
				return row.Name == name
			})
			c.Complexes.Rows = append(c.Complexes.Rows, list.Rows...)
		case HostKind:
			if name == Global {
				c.GlobalHost.Values = Patch(c.GlobalHost.Values, of)
				continue
			}
			host := &c.Hosts[slices.IndexFunc(c.Hosts, func(h cluster.Host) bool { return h.Name == name })]
			host.Values = Patch(host.Values, of)
		case ConfigurationKind:
			if name == Global {
				c.Global = Patch(c.Global, of)
			} else if c.Local[name] = Patch(c.Local[name], of); isGone {
				delete(c.Local, name)
			}
		case SchedulerKind:
			c.SchedulerConfiguration = Patch(c.SchedulerConfiguration, of)
		case QueueKind:
			queue := Patch(c.Queue(cmp.Or(strings.TrimPrefix(whole.After, CopyOf), name)), of).With("qname", name)
			c.Queues = slices.DeleteFunc(c.Queues, func(q cluster.Object) bool { return q.Get("qname") == name })
			if !isGone {
				c.Queues = append(c.Queues, queue)
			}
		case EnvironmentKind:
			c.Environments = list.Where(c.Environments, func(pe cluster.Object) bool { return pe.Get("pe_name") != name })
			if !isGone {
				c.Environments = append(c.Environments, Patch(NewEnvironment(name, c.Flavour, nil), of))
			}
		case QuotaKind:
			c.Quotas = slices.DeleteFunc(slices.Clone(c.Quotas), func(set cluster.QuotaSet) bool {
				return set.Name == name
			})
			c.Quotas = append(c.Quotas, cluster.ParseQuotas(value)...)
		case ScriptKind:
			if c.must(file.Remove(name)); value != "" {
				c.must(os.WriteFile(name, []byte(value), 0o755))
			}
		case SiteKind, RecordKind, IntentKind:
			if value == "" {
				c.must(os.Remove(name))
			} else {
				c.must(file.WriteState(name, json.RawMessage(value)))
			}
		}
	}
}

func (c *cell) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// take records all steps and takes the first few, as a run does that is then killed. It returns how many it took.
func (c *cell) take(p Plan, most int) (taken int) {
	if p.Record.Expect(p.Steps) {
		c.must(p.Record.Save(c.dir))
	}
	for _, step := range p.Steps {
		if step.Changes == nil || taken == most {
			continue
		}
		c.change(step.Changes)
		if taken++; p.Record.Confirm(step) {
			c.must(p.Record.Save(c.dir))
		}
	}
	return taken
}

const allSteps = 1000

func goalOf(in Intent) Goal {
	return in.Goals(Options{Path: program, Consumable: site.DefaultCount, Complexes: Complexes{Devices: 1}})[0]
}

func (c *cell) plan(goal Goal) (Plan, error) {
	state := c.read()
	if state.ReviseRecord() {
		c.must(state.Record.Save(c.dir))
	}
	wanted, err := Want(goal, state)
	return Diff(state, wanted), err
}

// setup plans and takes steps until none is left or it has taken so many, and returns how many it took.
func (c *cell) setup(in Intent, most int) (taken int) {
	c.t.Helper()
	goal := goalOf(in)
	for range 4 {
		p, err := c.plan(goal)
		c.must(err)
		if p.Changes == nil || taken == most {
			return taken
		}
		taken += c.take(p, most-taken)
		goal.Progress = goal.After(p.Wanted)
	}
	c.t.Fatal("the plans do not come to an end")
	return taken
}

func (c *cell) uninstall(removal Removal, most int) (taken int) {
	c.t.Helper()
	state := c.read()
	wanted, err := WantRemoved(removal, state)
	c.must(err)
	return c.take(Diff(state, wanted), most)
}

// lines returns the whole configuration in order, a value on each line.
func (c *cell) lines() (lines []string) {
	add := func(kind Kind, name string, object cluster.Object) {
		lines = append(lines, Address{kind, name, ""}.String())
		for _, entry := range object {
			lines = append(lines, Address{kind, name, entry.Name}.String()+"="+entry.Value)
		}
	}
	add(ConfigurationKind, Global, c.Global)
	add(SchedulerKind, Global, c.SchedulerConfiguration)
	for host, local := range c.Local {
		add(ConfigurationKind, host, local)
	}
	add(HostKind, Global, c.GlobalHost.Values)
	for _, host := range c.Hosts {
		add(HostKind, host.Name, host.Values)
	}
	for _, queue := range c.Queues {
		add(QueueKind, queue.Get("qname"), queue)
	}
	for _, environment := range c.Environments {
		add(EnvironmentKind, environment.Get("pe_name"), environment)
	}
	for _, row := range c.Complexes.Rows {
		lines = append(lines, "complex/"+row.Name+"="+row.String())
	}
	for _, set := range c.Quotas {
		lines = append(lines, "quota/"+set.Name+"="+strings.Join(set.Rules, "; "))
	}
	files, _ := os.ReadDir(c.dir)
	for _, entry := range files {
		lines = append(lines, entry.Name())
	}
	return text.Distinct(lines)
}

func (c *cell) wantLines(want []string) {
	c.t.Helper()
	if got := c.lines(); !slices.Equal(got, want) {
		c.t.Errorf("has %q\nand lacks %q", without(got, want), without(want, got))
	}
}
