package setup

import (
	"maps"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

func TestRSMAPIdsAreNeverRewritten(t *testing.T) {
	host := func(name string, values cluster.Object) cluster.Host {
		return cluster.Host{Name: name, Values: values, Load: cluster.Object{}.With("cuda.count", "4").With("cuda.error", "0").With("cuda.healthy", "4")}
	}
	var p plan
	got := p.capacities(site.Counting("gpu").Offers([]cluster.Host{
		host("new", nil), host("right", cluster.Object{}.With("gpu", "4(0-3)")), host("some", cluster.Object{}.With("gpu", "3(1-3)")),
		host("shared", cluster.Object{}.With("gpu", "4(0 0 1 1)")), host("bare", cluster.Object{}.With("gpu", "4")), host("long", cluster.Object{}.With("gpu", "5(0-4)")),
	}), site.Count{Name: "gpu", Definition: qconf.Complex{Type: "RSMAP"}}, true)
	if !maps.Equal(got, map[string]string{"new": "4(0 1 2 3)", "bare": "4(0 1 2 3)"}) || len(p.notes) != 1 || !strings.Contains(p.notes[0], "long has gpu=5(0-4)") {
		t.Errorf("capacities %v, notes %q", got, p.notes)
	}
}

func TestWithoutOurs(t *testing.T) {
	const ours = "root@/usr/bin/gpusensor prolog"
	for value, want := range map[string]string{
		ours:                               "NONE",
		ours + ",[a=/site x,y]":            "NONE,[a=/site x,y]",
		"NONE,[a=" + ours + "]":            "NONE",
		"/site,[a=" + ours + "]":           "/site,[a=NONE]",
		"NONE,[@g=/site],[a=" + ours + "]": "NONE,[@g=/site],[a=NONE]",
		"/opt/gpusensor/wrapper.sh":        "/opt/gpusensor/wrapper.sh",
	} {
		if got := withoutOurs(value); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}
