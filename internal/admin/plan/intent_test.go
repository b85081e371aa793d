package plan

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
)

// scopeOf reads flags such as "hosts=a,b queues=q observe".
func scopeOf(flags string) (s Scope) {
	for flag := range strings.FieldsSeq(flags) {
		switch name, list, _ := strings.Cut(flag, "="); name {
		case "hosts":
			s.Hosts = cluster.SplitList(list)
		case "queues":
			s.Queues = cluster.SplitList(list)
		case "parallel":
			s.Parallel = true
		default:
			s.Hooks = Hooks(name)
		}
	}
	return s
}

func coverOf(runs string) (c Cover) {
	for flags := range strings.SplitSeq(runs, ";") {
		c = append(c, scopeOf(flags))
	}
	return c
}

func TestCoverOnlyGrows(t *testing.T) {
	for runs, want := range map[string]string{
		"; hosts=a; none; queues=q":                   "",
		"none; observe; queues=q; ":                   "",
		"hosts=b; hosts=a":                            "hosts=a,b",
		"queues=q; queues=p; queues=q hosts=a":        "queues=p,q",
		"queues=q; queues=q parallel":                 "queues=q parallel",
		"none; hosts=a":                               "none; hosts=a",
		"observe; hosts=a; hosts=b none":              "observe; hosts=a",
		"hosts=a queues=p; hosts=b queues=q":          "hosts=a queues=p; hosts=b queues=q",
		"hosts=a queues=p; hosts=b queues=q; hosts=a": "hosts=b queues=q; hosts=a",
	} {
		var got Cover
		for _, scope := range coverOf(runs) {
			got = got.with(scope)
		}
		if !reflect.DeepEqual(got, coverOf(want)) {
			t.Errorf("%s: got %+v", runs, got)
		}
	}
}

func TestCommandStaysWithinTheCover(t *testing.T) {
	for cover, want := range map[string]string{
		"":                         "gpusensor setup --force",
		"none":                     "gpusensor setup --force --sensor-only",
		"hosts=a,@b queues=q":      "gpusensor setup --force --hosts a,@b --queue q",
		"hosts=a observe; hosts=b": "gpusensor setup --force --hosts a,b --sensor-only",
	} {
		if got := coverOf(cover).Command("--force"); got != want {
			t.Errorf("%s: got %s", cover, got)
		}
	}
}

func readIntent(t *testing.T, content string) (Intent, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "setup.yaml")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return ReadIntent(path)
}

func TestIntentIsReadAsItWasWritten(t *testing.T) {
	want := Intent{
		Path: "/opt/gpusensor", Cover: coverOf("none; hosts=@gpu,007 queues=gpu.q parallel"),
		Count:      []string{"gpu", "v100=*"},
		SlotQueues: []string{"k.q"},
		Ignore:     []string{"no"},
		ByModel:    &ByModel{true, []string{"b"}},
		Share:      map[string][]int{"@a": {0, 1}, "b": {}},
		CopyQueues: []string{"gpu.q"}, Quota: new(false), Policy: new(true), UsageDir: NoUsageDir, Devices: 16,
	}
	if got, err := readIntent(t, want.YAML()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v from\n%s", got, err, want.YAML())
	}
	got, err := readIntent(t, "version: 1\ncover:\n  hosts: a, b\n  hooks: Enforce\n")
	if err != nil || !reflect.DeepEqual(got.Cover, coverOf("hosts=a,b")) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestWrongIntentsAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		"cover:\n#  - hosts: [a]":                   ":2: cover: the list is empty",
		"cover:\n  - hosts:\n#    - a":              ":3: cover.0.hosts: the list is empty",
		"cover:\n  - hooks:":                        "it has no value",
		"cover: {hooks: off}":                       "expected enforce, observe or none",
		"cover: {hooks: none, queues: q}":           "queues do not go with",
		"hosts: [a]":                                `unknown key "hosts"`,
		"path: gpusensor":                           "path: needs an absolute path",
		"usage_dir: /":                              "usage_dir: is the absolute path",
		"count: slots":                              "in slot_queues",
		"share: {a: [-1]}":                          "share.a: cards are numbered from 0",
		"share:\n  a:\n#    - 0":                    "share.a: write [] to share no card",
		"by_model: true\ncover: [{hooks: observe}]": "need hooks that enforce",
		"by_model: []":                              "by_model: the list is empty",
		"by_model: node01":                          "expected true, false or a list",
		"devices: 1000":                             "devices: expected a number from 1",
	} {
		if _, err := readIntent(t, "version: 1\n"+content+"\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", content, err, want)
		}
	}
	if _, err := readIntent(t, "# nothing\n"); err == nil {
		t.Error("an empty file would cover the whole cluster")
	}
}

func TestStoredIntentOfVersion1(t *testing.T) {
	dir := t.TempDir()
	const stored = `{"version":1,"state":{"cover":[{"hosts":["a"],"queues":["q"],"hooks":"observe"},{"hosts":["b"]}],` +
		`"path":"/x/gpusensor","ignore":["i"],"devices":9}}`
	if err := os.WriteFile(IntentPath(dir), []byte(stored), 0o644); err != nil {
		t.Fatal(err)
	}
	want := &storedIntent{
		Cover: coverOf("hosts=a queues=q observe; hosts=b"), Path: "/x/gpusensor", Ignore: []string{"i"}, Devices: 9,
	}
	if got, err := loadIntent(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// clusterOf has the hosts a and b with a card each, both in the queues p and q.
func clusterOf(global cluster.Object, local map[string]cluster.Object, prologs map[string]string) State {
	s := State{Files: Files{Stored: site.New("gpu")}}
	s.Global, s.Local = global, local
	for _, host := range []string{"a", "b"} {
		load := cluster.ParseAssignments("cuda.count=1,cuda.healthy=1")
		s.Hosts = append(s.Hosts, cluster.Host{Name: host, Load: load})
	}
	for _, queue := range []string{"p", "q"} {
		s.Queues = append(s.Queues, cluster.Object{}.With("qname", queue))
		for _, host := range s.Hosts {
			object := cluster.Object{}.With("prolog", prologs[queue+"@"+host.Name])
			s.Instances = append(s.Instances, cluster.Instance{Queue: queue, Host: host.Name, Object: object})
		}
	}
	return s
}

func TestIntentOfAClusterThatStoresNone(t *testing.T) {
	const hook, old = "root@/x/gpusensor-hook prolog", "root@/x/gpusensor prolog"
	sensor := cluster.ParseAssignments("load_sensor=/x/gpusensor")
	wrapper := cluster.ParseAssignments("shepherd_cmd=/x/gpusensor")
	for want, s := range map[string]State{
		"none":                   clusterOf(sensor, nil, nil),
		"hosts=a none":           clusterOf(nil, map[string]cluster.Object{"a": sensor}, nil),
		"queues=q":               clusterOf(sensor, nil, map[string]string{"q@a": old, "q@b": old}),
		"queues=p,q parallel":    clusterOf(sensor.With("prolog", hook).With("shepherd_cmd", "/x/gpusensor-shepherd"), nil, nil),
		"none; hosts=b queues=p": clusterOf(sensor, nil, map[string]string{"p@b": hook}),
		"none; hosts=a; hosts=b queues=p observe": clusterOf(sensor, map[string]cluster.Object{"a": wrapper},
			map[string]string{"p@b": hook + " --observe"}),
		"": clusterOf(sensor, map[string]cluster.Object{"a": wrapper, "b": wrapper}, nil),
	} {
		in, isSetUp := s.Intent()
		if !isSetUp || in.Path != "/x/gpusensor" || !reflect.DeepEqual(in.Cover.orAll(), coverOf(want)) {
			t.Errorf("%s: got %+v", want, in)
		}
	}
	if _, isSetUp := new(clusterOf(nil, nil, nil)).Intent(); isSetUp {
		t.Error("a cluster without the sensor is taken to be set up")
	}
}

func TestIntentLeavesOutWhatTheSiteHasRemoved(t *testing.T) {
	s := clusterOf(nil, nil, nil)
	s.asked = &storedIntent{Cover: coverOf("hosts=gone; hosts=a,gone queues=gone,q; hosts=b queues=gone"),
		Ignore: []string{"gone"}}
	in, _ := s.Intent()
	if in.Ignore != nil || !reflect.DeepEqual(in.Cover, coverOf("hosts=a queues=q; hosts=b none")) {
		t.Errorf("got %+v", in)
	}
}
