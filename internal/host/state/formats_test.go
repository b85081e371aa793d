package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/proc"
)

func spoolWith(t *testing.T, files map[string]string) Host {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatal(path, err)
		}
	}
	return Host{Spool: spool.Dir(dir)}
}

func grantOfVersion1(job int, boot string) string {
	return fmt.Sprintf(`{"version":1,"state":{"job":%d,"task":3,"owner":"alice","boot":%q,`+
		`"gpus":[{"uuid":"GPU-b","index":1,"minor":4,"numa_node":-1}],"by_uuid":true,"gaps":true}}`, job, boot)
}

// These are files as version 1 stores them. Every later release must open them.
func TestFormatVersion1(t *testing.T) {
	h := spoolWith(t, map[string]string{
		"active_jobs/1234567.3/gpusensor.grant": grantOfVersion1(1234567, proc.BootID()), "jobs/00/0123/4567.3": "",
		"gpusensor.drains":    `{"version":1,"state":[{"uuid":"GPU-a","index":2,"since":"2026-12-25T10:00:00Z","reason":"fan","release":true}]}`,
		"gpusensor.inventory": `{"version":1,"state":{"uuids":["GPU-a","GPU-b"],"mig":true,"most":4,"consumable":"ngpus"}}`,
	})
	grants, _, grantsError := grant.List(h.Spool)
	drains, _, drainsError := file.ReadState[[]Drain](h.manualDrainsFile())
	got := strings.Replace(fmt.Sprintf("%#v", grants), proc.BootID(), "BOOT", 1) + fmt.Sprintf("%+v %+v %v %v", drains, h.Inventory(), grantsError, drainsError)
	for _, want := range []string{
		`Number:1234567, Task:3}, Owner:"alice", Boot:"BOOT"`, `{ID:"GPU-b", Card:1, Minor:4, NUMANode:-1,`, "ByUUID:true, Gaps:true",
		"UUID:GPU-a Index:2 Since:2026-12-25 10:00:00 +0000 UTC XID:0", "Reason:fan Release:true",
		"UUIDs:[GPU-a GPU-b]", "MIG:true", "Most:4 Consumable:ngpus", "} <nil> <nil>",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("missing %s in %s", want, got)
		}
	}
}

func TestOnlyGrantsOfRunningJobsCount(t *testing.T) {
	files := map[string]string{
		"active_jobs/1.3/gpusensor.grant": grantOfVersion1(1, proc.BootID()),
		"active_jobs/2.3/gpusensor.grant": grantOfVersion1(2, "an earlier boot"), "jobs/00/0000/0002.3": "",
		"active_jobs/3.3/gpusensor.grant": "damaged",
	}
	if live, stale, err := grant.List(spoolWith(t, files).Spool); live != nil || fmt.Sprint(stale) != "[1.3 3.3]" || err != nil {
		t.Errorf("live %v, stale %v, %v", live, stale, err)
	}
	files["jobs/00/0000/0003.3"], files["active_jobs/3.3/gpusensor.grant"] = "", `{"version":2}`
	if _, _, err := grant.List(spoolWith(t, files).Spool); err == nil || !strings.Contains(err.Error(), "format version is 2") {
		t.Errorf("a running job's grant of an unknown version gives %v", err)
	}
}
