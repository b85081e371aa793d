package hooks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/gridengine/spool"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/state"
)

func TestEpilogFreesTheCardsAndLogsUsageOnce(t *testing.T) {
	cards := recorded(t, oneT4)
	host := newTestHost(t, cards)
	job := host.submit(1, "gpu=1")
	job.wantCards("0")
	if summary := job.epilog(); summary == "" {
		t.Error("the epilog printed no summary")
	}
	if again := job.epilog(); again != "" {
		t.Errorf("a second epilog printed %q", again)
	}
	log, err := os.ReadFile(host.path("usage.jsonl"))
	host.check(err)
	wantText(t, string(log), `"alice"`, cards.Devices[0].UUID)
	if records := strings.Count(string(log), "\n"); records != 1 {
		t.Errorf("%d usage records", records)
	}
	host.submit(2, "gpu=1").wantCards("0")
}

func TestEpilogTellsWhatFailed(t *testing.T) {
	eccErrors := func(card int) gpu.Snapshot {
		cards := recorded(t, eightH100)
		cards.Devices[card].UncorrectedECC = 3
		return cards
	}
	for name, c := range map[string]struct {
		after gpu.Snapshot
		want  string
	}{
		"the job's card": {eccErrors(0), "job 1.1 on hooks-test: GPU 0 failed: 3 uncorrected ECC errors"},
		"another card":   {eccErrors(1), ""},
		"the driver":     {noDriver, "the driver failed: Driver Not Loaded"},
		"a slow driver":  {gpu.Snapshot{Fault: gpu.Fault{Code: driver.CodeTimeout, Text: "Timeout"}}, ""},
	} {
		host := newTestHost(t, recorded(t, eightH100))
		job := host.submit(1, "gpu=1")
		job.wantCards("0")
		host.setCards(c.after)
		output := job.epilog()
		if !strings.Contains(output, c.want) || (c.want == "" && strings.Contains(output, "failed")) {
			t.Errorf("%s: got %q, want %q", name, output, c.want)
		}
	}
}

func TestEpilogTellsOfIncidentsOnOtherHosts(t *testing.T) {
	host := newTestHost(t, recorded(t, oneT4))
	job := host.submit(1)
	host.write(filepath.Join(job.Dir, "pe_hostfile"), hostName+" 1\nother.example.org 1\n")
	other := state.Host{Spool: spool.Dir(host.path("other")), Logger: host.Logger}
	host.check(os.MkdirAll(other.Spool.JobDir(job.Job), 0o755))
	other.SaveIncidents(job.Job, state.Incidents{Unconfined: "it left its cgroup"})
	host.SaveIncidents(job.Job, state.Incidents{Unconfined: "the prolog has said so", Told: true})

	const want = "gpusensor: job 1.1 on other: it was not kept to its own GPUs: it left its cgroup\n"
	if got := job.epilog(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMasterHostWithoutAGrantJudgesAFaultElsewhereOnce(t *testing.T) {
	host := newTestHost(t, noDriver)
	job := host.submit(1)
	host.write(filepath.Join(job.Dir, "pe_hostfile"), hostName+" 1\nother 1\n")
	host.write(filepath.Join(job.Dir, "usage"), "exit_status=1\n")
	host.write(filepath.Join(job.Dir, "trace"), "")
	other := state.Host{Spool: spool.Dir(host.path("other")), Logger: host.Logger}
	host.check(os.MkdirAll(other.Spool.JobDir(job.Job), 0o755))
	other.SaveIncidents(job.Job, state.Incidents{Fault: true})
	wantText(t, job.epilog(), "has failed after a fault of its GPU on other")
	if again := job.epilog(); again != "" {
		t.Errorf("a second epilog printed %q", again)
	}
}
