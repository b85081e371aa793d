package why

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

func askAlice(t *testing.T, client model.Reader) (Report, error) {
	t.Helper()
	return Ask(t.Context(), client, site.New("gpu"), Question{User: "alice"})
}

// replaceProgram puts a script in the place of one of a generated cell's.
func replaceProgram(t *testing.T, client model.Reader, name, script string) {
	t.Helper()
	dir := filepath.SplitList(cell.Env(client.Env).Get("PATH"))[0]
	if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestEveryJobIsAnsweredOrNamed(t *testing.T) {
	report, err := askAlice(t, generatedCell(t, 4, 100, 100))
	jobs := report.Unexamined
	for _, answer := range report.Answers {
		jobs = append(append(jobs, answer.Job), answer.Alike...)
	}
	if err != nil || len(report.Answers) != mostOfOwner || len(jobs) != 100 || len(text.Distinct(jobs)) != 100 ||
		!strings.Contains(report.String(), "run gpusensor why JOB") {
		t.Errorf("%v\n%v", err, report)
	}
}

func TestFailuresOfGridEngineAreTold(t *testing.T) {
	const unreachable = "echo 'error: commlib error: got select error' >&2; exit 1"
	for program, isFatal := range map[string]bool{
		"qhost": true, "qstat": true, "qselect": true, "qquota": false, "qrstat": false, "qalter": false, "qsub": false,
	} {
		client := generatedCell(t, 4, 1, 1)
		replaceProgram(t, client, program, unreachable)
		report, err := askAlice(t, client)
		if isFatal != (err != nil) ||
			!isFatal && (len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], program)) {
			t.Errorf("without %s: %v, %q", program, err, report.Warnings)
		}
		if program == "qsub" && report.Answers[0].Suggestions != nil {
			t.Errorf("a suggestion that was not tried: %v", report)
		}
	}
}

func TestTheSchedulerWinsOverTheFigures(t *testing.T) {
	client := generatedCell(t, 4, 1, 1)
	replaceProgram(t, client, "qalter", "echo 'verification: found suitable queue(s)'")
	if report, err := askAlice(t, client); err != nil || report.Answers[0].Verdict != Ready {
		t.Errorf("%v\n%v", err, report)
	}
	replaceProgram(t, client, "qalter", `printf 'Job 7 dislikes \033[2J\nJob 7 cannot run because it exceeds limit "////a/" in rule "gpusensor_queues/t4"\n'
		echo verification: no suitable queues; exit 1`)
	replaceProgram(t, client, "qhost", `sed 's/>1.000000</>3.000000</' "${0%/*}/hosts.xml"`)
	replaceProgram(t, client, "qstat",
		`cd "${0%/*}"; case $2 in -r) cat jobs.xml;; -F) sed 's/>1.000000</>3.000000</' queues.xml;; -j) cat details.xml;; esac`)
	report, err := askAlice(t, client)
	page := report.String()
	if err != nil || !strings.Contains(page, "taken, drained or faulty") ||
		strings.Contains(page, "rule") || strings.Contains(page, "\033") {
		t.Errorf("%v\n%v", err, report)
	}
}

func TestPrologsWords(t *testing.T) {
	const requeued, failed = "gpusensor: job 7.2 on a is requeued: busy", "gpusensor: job 7.2 on a goes into error: bad"
	for _, c := range []struct {
		lines        []string
		prologFailed bool
		want         string
	}{
		{[]string{requeued, failed, "hint: mend it", "the epilog"}, true, "job 7.2 on a goes into error: bad|hint: mend it"},
		{[]string{requeued, "gpusensor: job 7.3 on a is requeued: other"}, false, "job 7.2 on a is requeued: busy"},
		{[]string{requeued, "hint: wait", "no licence"}, true, "no licence"},
		{[]string{"the job's own output"}, false, ""},
	} {
		if got := strings.Join(prologsWords(c.lines, 7, 2, c.prologFailed), "|"); got != c.want {
			t.Errorf("%q: got %q, want %q", c.lines, got, c.want)
		}
	}
}

func TestErrorFileIsWhereGridEngineWritesIt(t *testing.T) {
	dir := t.TempDir()
	for want, output := range map[string]qstat.Output{
		"/home/a/train.e7":   {Home: "/home/a"},
		"/data/train.o7.2":   {Home: "/home/a", Directory: "/data", Merged: true, Array: true},
		"/home/a/log/7-2.a":  {Home: "/home/a", Directory: "/data", Array: true, Path: "~/log/$JOB_ID-$TASK_ID.$USER"},
		"/data/train.errors": {Directory: "/data", Path: "$JOB_NAME.errors"},
		dir + "/train.e7":    {Path: dir},
	} {
		j := job{Submission: qstat.Submission{Number: 7, Name: "train", Owner: "a", Output: output}}
		if got := errorFile(j, 2); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir + "/pipe", "/dev/zero", dir} {
		if lines := endOf(path); len(lines) > 0 {
			t.Errorf("%s was read", path)
		}
	}
}

func TestClockIsNeverEarly(t *testing.T) {
	now := time.Date(2030, 1, 2, 15, 30, 0, 0, time.UTC)
	got := []string{clock(now, now), clock(now.Add(time.Second), now), clock(now.Add(509*time.Minute+time.Second), now)}
	if want := []string{"15:30", "15:31", "00:00 on Thu 3 Jan"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOptionsCanBePastedIntoAShell(t *testing.T) {
	got, want := spellOptions([]string{"-l", "gpu=1,arch=$(id)|'x", "-q", "gpu*"}), `-l gpu=1,arch='$(id)|'\''x' -q 'gpu*'`
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
