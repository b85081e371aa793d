package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/proc"
)

func spoolWith(t *testing.T, files map[string]string) Host {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatal(path, err)
		}
	}
	return Host{Spool: spool.Dir(dir)}
}

func grantOfVersion1(job int, boot string) string {
	return fmt.Sprintf(`{"version":1,"state":{"job":%d,"task":3,"owner":"alice","boot":%q,`+
		`"gpus":[{"uuid":"GPU-b","index":1,"minor":4,"numa_node":-1}],"by_uuid":true,"gaps":true}}`, job, boot)
}

func TestOnlyGrantsOfRunningJobsCount(t *testing.T) {
	files := map[string]string{
		"active_jobs/1.3/gpusensor.grant": grantOfVersion1(1, proc.BootID()),
		"active_jobs/2.3/gpusensor.grant": grantOfVersion1(2, "an earlier boot"), "jobs/00/0000/0002.3": "",
		"active_jobs/3.3/gpusensor.grant": "damaged",
	}
	live, stale, err := grant.List(spoolWith(t, files).Spool)
	if live != nil || fmt.Sprint(stale) != "[1.3 3.3]" || err != nil {
		t.Errorf("live %v, stale %v, %v", live, stale, err)
	}
	files["jobs/00/0000/0003.3"], files["active_jobs/3.3/gpusensor.grant"] = "", `{"version":2}`
	if _, _, err := grant.List(spoolWith(t, files).Spool); err == nil || !strings.Contains(err.Error(), "format version is 2") {
		t.Errorf("a running job's grant of an unknown version gives %v", err)
	}
}
