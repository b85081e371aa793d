package model_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// callsOf reads a cell of so many hosts and one waiting job, and returns the programs that were called, sorted.
func callsOf(t *testing.T, hosts int, parts model.Parts) (model.Cluster, []string) {
	t.Helper()
	dir := t.TempDir()
	for program, script := range map[string]string{
		"qhost": fmt.Sprintf(`echo '<qhost>'; seq -f '<host name="n%%g"></host>' %d; echo '</qhost>'`, hosts),
		"qstat": `case $2 in
			-r) echo '<job_info><job_list><JB_job_number>7</JB_job_number><JB_owner>alice</JB_owner></job_list></job_info>';;
			-j) echo '<djob_info><JB_job_number>7</JB_job_number></djob_info>';;
			esac`,
		"qconf": "echo denied >&2; exit 1", "qrstat": "", "qquota": "echo '<qquota_result/>'",
	} {
		content := fmt.Sprintf("#!/bin/sh\necho %s >>%s/calls\n%s\n", program, dir, script)
		if err := os.WriteFile(filepath.Join(dir, program), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	client := qconf.Client{Env: []string{"PATH=" + dir + ":/usr/bin:/bin"}, Timeout: time.Minute}
	c, err := model.Reader{Client: cluster.Client{Client: client}}.Read(t.Context(), site.New("gpu"), parts)
	if err != nil {
		t.Fatal(err)
	}
	calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
	return c, slices.Sorted(strings.FieldsSeq(string(calls)))
}

func TestOnlyThePartsThatAreNeededAreRead(t *testing.T) {
	choose := func(numbers ...int) func(site.Site, []qstat.Row) []int {
		return func(site.Site, []qstat.Row) []int { return numbers }
	}
	for _, c := range []struct {
		parts    model.Parts
		want     string
		examined int
	}{
		{model.Parts{Jobs: true}, "qstat", 0},
		{model.Parts{Reservations: true}, "qrstat", 0},
		{model.Parts{Jobs: true, Supplies: true}, "qhost qstat", 0},
		{model.Parts{Examine: choose(), QuotaUses: true}, "qstat", 0},
		{model.Parts{Examine: choose(7, 8), QuotaUses: true}, "qconf qconf qhost qquota qrstat qstat qstat qstat", 1},
	} {
		for _, hosts := range []int{1, 500} {
			read, calls := callsOf(t, hosts, c.parts)
			hasHosts := len(read.Supplies) == hosts
			if got := strings.Join(calls, " "); got != c.want || len(read.Examined) != c.examined || hasHosts != strings.Contains(got, "qhost") {
				t.Errorf("%d hosts: called %q, want %q; read %d hosts and %v", hosts, got, c.want, len(read.Supplies), read.Examined)
			}
		}
	}
}
