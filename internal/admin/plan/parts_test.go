package plan

import (
	"errors"
	"testing"

	"gpusensor/internal/gridengine/cluster"
)

func TestHookTakesInTheSitesOwn(t *testing.T) {
	const ours = "root@/usr/bin/gpusensor-hook prolog"
	for _, c := range []struct{ own, configured, want cluster.Command }{
		{"", "", ours},
		{"/site $job_id", "/global", ours + " --with /site $job_id"},
		{"", "sgeadmin@/global", ours + " --with-global sgeadmin@/global"},
		{ours + " --with-global /old", "/new", ours + " --with-global /new"},
		{ours + " --with-global /old", "", ours},
		{ours + " --observe --with /site", "", ours + " --with /site"},
		{"sgeadmin@/opt/gpusensor prolog --config /c", "/global", "sgeadmin@/usr/bin/gpusensor-hook prolog --config /c"},
		{"", ours, ""},
		{"sgeadmin@/usr/bin/gpusensor-hook prolog --with /site", "", "sgeadmin@/usr/bin/gpusensor-hook prolog --with /site"},
	} {
		if got, err := (hookForm{hook: "prolog", launcher: "/usr/bin/gpusensor-hook"}).wrap(c.own, c.configured); got != c.want || err != nil {
			t.Errorf("%q and %q: got %q, %v", c.own, c.configured, got, err)
		}
	}
	if got, err := (hookForm{hook: "prolog", launcher: "/usr/bin/gpusensor-hook"}).wrap("", "/global [x]"); err == nil {
		t.Errorf("qconf would refuse %q", got)
	}
}

func TestRecordKeepsTheFirstOriginal(t *testing.T) {
	r, err := loadRecord(t.TempDir(), false)
	where := Address{QueueKind, "gpu.q", "prolog"}
	r.add(Change{where, "/site", "gpusensor on one host"})
	r.add(Change{where, "gpusensor on one host", "gpusensor on all"})
	if original, known := r.original(where, "gpusensor on all"); original != "/site" || !known || err != nil {
		t.Errorf("got %q, %t, %v", original, known, err)
	}
	r.add(Change{where, "gpusensor, edited by hand", "gpusensor again"})
	if original, known := r.original(where, "gpusensor again"); known {
		t.Errorf("an edit would be undone, to %q", original)
	}
}

func TestRecordKnowsItsIdsAsQconfPrintsThem(t *testing.T) {
	r, err := loadRecord(t.TempDir(), false)
	where := Address{HostKind, "node01", "gpu"}
	r.add(Change{where, "4(0-3)", "3(0 1 2)"})
	r.add(Change{where, "3(0-2)", "2(0 1)"})
	if original, known := r.original(where, "2(0-1)"); original != "4(0-3)" || !known || err != nil {
		t.Errorf("got %q, %t, %v", original, known, err)
	}
}

func TestRecordOutlastsChangesThatFail(t *testing.T) {
	dir, where := t.TempDir(), Address{QueueKind, "gpu.q", "prolog"}
	for _, c := range []Change{
		{where, "/site", "gpusensor on one host"},
		{where, "gpusensor on one host", "gpusensor on two"},
		{where, "gpusensor on one host", "gpusensor on all"},
	} {
		r, err := loadRecord(dir, false)
		r.add(c)
		err = errors.Join(err, r.Save(dir))
		for _, now := range []string{"gpusensor on one host", c.After} {
			if original, known := r.original(where, now); original != "/site" || !known || err != nil {
				t.Errorf("after %v, with %q: got %q, %t, %v", c, now, original, known, err)
			}
		}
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
		ours + " --with /site x,[a=" + ours + " --with-global /g]": "/site x,[a=NONE]",
		"/site,[a=" + ours + " --with /site]":                      "/site",
		"/opt/gpusensor/wrapper.sh":                                "/opt/gpusensor/wrapper.sh",
	} {
		if got := withoutOurs(value); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}
