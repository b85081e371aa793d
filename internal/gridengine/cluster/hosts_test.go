package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpusensor/qconf"
)

func TestManyHostsTakeEightCalls(t *testing.T) {
	const script = `#!/bin/sh
		printf . >>"${0%/*}/calls"
		for word; do [ $word = -se ] || printf 'hostname %s\nload_values NONE\n' $word; done`
	for _, count := range []int{900, 5000} {
		dir, names := t.TempDir(), make([]string, count)
		for i := range names {
			names[i] = fmt.Sprint("node", i)
		}
		if err := os.WriteFile(filepath.Join(dir, "qconf"), []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
		hosts, err := Client{Client: qconf.Client{Env: []string{"PATH=" + dir}}}.Hosts(t.Context(), names)
		calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
		if err != nil || len(hosts) != count || len(calls) != 8 {
			t.Errorf("%d hosts: got %d in %d calls, %v", count, len(hosts), len(calls), err)
		}
	}
}
