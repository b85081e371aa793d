package cli

import (
	"fmt"
	"testing"

	"gpusensor/internal/gridengine/cluster"
)

func TestShareFlag(t *testing.T) {
	for list, want := range map[string]string{
		"node01:2,3":               "map[node01:[2 3]]",
		"node01:0-1,3 @big:7 n:0":  "map[@big:[7] n:[0] node01:[0 1 3]]",
		"node01:none":              "map[node01:[]]",
		"node01":                   `"node01" is not a host with its cards`,
		"2,3":                      `"2" is not a host with its cards`,
		"node01:":                  `"node01:" names no card`,
		"node01:1,node02":          `"node02" names no card`,
		"node01:3-2":               `"node01:3-2" names no card`,
		"node01:-1":                `"node01:-1" names no card`,
		"node01:0-999999999999999": `"node01:0-999999999999999" names no card`,
	} {
		shares, err := parseShares(cluster.SplitList(list))
		got := fmt.Sprint(shares)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("--share %s: got %s, want %s", list, got, want)
		}
	}
}
