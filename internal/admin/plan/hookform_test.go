package plan

import (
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
		{"sgeadmin@/opt/gpusensor prolog --config /c",
			"/global", "sgeadmin@/usr/bin/gpusensor-hook prolog --config /c"},
		{"", ours, ""},
		{"sgeadmin@/usr/bin/gpusensor-hook prolog --with /site",
			"", "sgeadmin@/usr/bin/gpusensor-hook prolog --with /site"},
	} {
		form := hookForm{hook: "prolog", launcher: "/usr/bin/gpusensor-hook"}
		if got, err := form.wrap(c.own, c.configured); got != c.want || err != nil {
			t.Errorf("%q and %q: got %q, %v", c.own, c.configured, got, err)
		}
	}
	if got, err := (hookForm{hook: "prolog", launcher: "/usr/bin/gpusensor-hook"}).wrap("", "/global [x]"); err == nil {
		t.Errorf("qconf would refuse %q", got)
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
