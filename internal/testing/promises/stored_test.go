package promises

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/state"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/proc"
)

// readStored returns a stored file as if it had been written since this machine started.
func readStored(t *testing.T, name string) string {
	t.Helper()
	return strings.ReplaceAll(readFile(t, stored(name)), "THIS-BOOT", proc.BootID())
}

// storedHost returns a host with the release's files in its spool, and the grant's job running.
func storedHost(t *testing.T) state.Host {
	t.Helper()
	dir := t.TempDir()
	write := func(name, content string) {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	write("gpusensor.drains", readStored(t, "gpusensor.drains"))
	write("gpusensor.inventory", readStored(t, "gpusensor.inventory"))
	write("active_jobs/1234567.3/gpusensor.grant", readStored(t, "gpusensor.grant"))
	write("jobs/00/0123/4567.3", "")
	return state.New(t.TempDir(), spool.Dir(dir), nil)
}

func storedGrant(t *testing.T, host state.Host) grant.Grant {
	t.Helper()
	grants, _, err := grant.List(host.Spool)
	if err != nil || len(grants) != 1 {
		t.Fatalf("got the grants %+v, %v; want one", grants, err)
	}
	return grants[0]
}

// wantWhole fails if what was read from a state file lacks any value that the file has.
func wantWhole[State grant.Grant | []state.Drain | state.Inventory](t *testing.T, name string, read State) {
	t.Helper()
	again, err := json.Marshal(read)
	must(t, err)
	wantAll(t, valuesOf(t, readStored(t, name)), valuesOf(t, fmt.Sprintf(`{"version":1,"state":%s}`, again)))
}

func TestSpoolFilesOpenWhole(t *testing.T) {
	t.Parallel()
	host := storedHost(t)
	drains, err := host.Drains()
	must(t, err)
	wantWhole(t, "gpusensor.drains", drains)
	wantWhole(t, "gpusensor.inventory", host.Inventory())
	wantWhole(t, "gpusensor.grant", storedGrant(t, host))
}

func TestUsageRecordOpensWhole(t *testing.T) {
	t.Parallel()
	var again []byte
	keep := func(record usage.Record) (err error) {
		again, err = json.Marshal(record)
		return err
	}
	must(t, usage.ReadFile(stored("usage.jsonl"), keep, func(damage error) { t.Error(damage) }))
	wantAll(t, valuesOf(t, readStored(t, "usage.jsonl")), valuesOf(t, string(again)))
}

func TestRecordedHostsOpenWhole(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"host.yaml", "host-faulty.yaml"} {
		again := gpusensor(t, "record", "--replay", name)
		if again.status != 0 {
			t.Fatal(again.stderr)
		}
		wantAll(t, valuesOf(t, readStored(t, name)), valuesOf(t, again.stdout))
	}
}

// The keys that "gpusensor limits --json" shows are checked with that command's output.
func TestConfigurationOpensWhole(t *testing.T) {
	t.Parallel()
	if got := gpusensor(t, "check-config", "config.yaml"); got.status != 0 {
		t.Fatal(got.stderr)
	}
	loaded, err := config.Load(stored("config.yaml"), "")
	must(t, err)
	sensor, err := loaded.Sensor()
	must(t, err)
	jobs, err := loaded.Jobs()
	must(t, err)
	logging, err := loaded.Usage()
	must(t, err)
	rules, err := policy.Read(loaded)
	must(t, err)

	for key, asWritten := range map[string]bool{
		"replay":                       loaded.Replay == stored("host.yaml"),
		"sensor.timeout":               sensor.Timeout.Duration == 7*time.Second,
		"sensor.start_timeout":         sensor.StartTimeout.Duration == 2*time.Minute,
		"sensor.classic":               !sensor.Classic,
		"sensor.live":                  !sensor.Live,
		"sensor.hardware_xids":         fmt.Sprint(sensor.HardwareXIDs) == "[48 79]",
		"jobs.confine":                 jobs.Confine == config.ConfineOrRefuse,
		"jobs.visible_devices":         jobs.VisibleDevices.ByUUID,
		"jobs.bind_cpus":               jobs.BindCPUs,
		"jobs.wait":                    jobs.Wait.Duration == 9*time.Second,
		"jobs.give_up_after":           jobs.GiveUpAfter.Duration == time.Hour,
		"usage.log":                    logging.Log == "/srv/log/gpus.jsonl",
		"usage.summary":                logging.Summary,
		"policy.shortcuts":             rules.Shortcuts["ng"] == "ngpus",
		"policy.defaults.submit_hosts": fmt.Sprint(rules.Defaults.SubmitHosts) == "[login*]",
		"policy.queues.gpu.q.users":    fmt.Sprint(rules.Queues["gpu.q"].Users) == "[root alice]",
		"policy.queues.gpu.q.groups":   fmt.Sprint(rules.Queues["gpu.q"].Groups) == "[physics]",
		"policy.blocked_users":         fmt.Sprint(rules.BlockedUsers) == "[mallory]",
		"policy.maintenance.enabled":   rules.Maintenance.Enabled != nil && *rules.Maintenance.Enabled,
		"policy.maintenance.message":   rules.Maintenance.Message == "Closed until Monday.",
		"policy.maintenance.exempt":    fmt.Sprint(rules.Maintenance.Exempt) == "[alice]",
	} {
		if !asWritten {
			t.Errorf("%s is not read as it was written", key)
		}
	}
}
