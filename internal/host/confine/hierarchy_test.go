package confine

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"
)

// Two containers with one host name share a cgroup tree, and differ only in their spools.
func TestSearchLeavesOutTheCgroupsOfAnotherSpool(t *testing.T) {
	for name, v1 := range map[string]bool{"v1": true, "v2": false} {
		t.Run(name, func(t *testing.T) {
			site, host := newSite(t, v1), "twin"+strconv.Itoa(os.Getpid())
			create := func(name string) Group {
				g := site.Child(name)
				must(t, os.Mkdir(string(g), 0o755))
				return g
			}
			first, marker := create(Name(host, "1.1")), create(Name(host, "1.1")+markerSuffix)
			second, unclaimed := create(Name(host, "2.1")), create(Name(host, "3.1"))
			first.Claim("/spool/a")
			marker.Claim("/spool/a")
			second.Claim("/spool/ab")
			create(Name(host+"0", "4.1")).Claim("/spool/a")

			for spool, want := range map[string]map[string][]Group{
				"/spool/a":  {"1.1": {first, marker}, "3.1": {unclaimed}},
				"/spool/ab": {"2.1": {second}, "3.1": {unclaimed}},
				"/spool/c":  {"3.1": {unclaimed}},
			} {
				if got := Search(host, spool); !maps.EqualFunc(got, want, slices.Equal) {
					t.Errorf("%s: got %v, want %v", spool, got, want)
				}
			}
		})
	}
}
