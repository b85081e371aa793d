package why

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/wait"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/text"
)

// addFailures adds what went wrong when the job was last started, in the words of Grid Engine and of the prolog.
func (e *explainer) addFailures() {
	j, a := e.job, &e.reply
	hasErrors := slices.ContainsFunc(j.rows, qstat.Row.InError)
	var failure qstat.Failure
	if len(j.Failures) > 0 {
		failure = j.Failures[0]
	}
	if !hasErrors && !j.wasRequeued() {
		return
	}
	task := cmp.Or(failure.Task, 1)
	if !hasErrors && j.Output.Array {
		task, _ = strconv.Atoi(j.row.Tasks[:strings.IndexAny(j.row.Tasks+"-", "-,")])
	}
	path := errorFile(j, task)
	// The path is the owner's choice, so with anybody else's rights it might lead to a file of their own.
	if ids, canAct := e.credentialsFor(j.Owner); canAct {
		a.Prolog = prologsWords(lastLinesAsUser(ids, path), j.Number, task, strings.Contains(failure.Message, "prolog"))
	}
	if !hasErrors {
		a.notef("It has been started before, and was put back in the queue.")
		return
	}
	if j.Output.Array {
		a.notef("%s in error; the first is task %d.", countIs(max(len(j.Failures), 1), "task"), task)
	}
	if a.Prolog == nil && failure.Message != "" {
		a.Scheduler = append(a.Scheduler, failure.Message)
	}
	if a.Prolog == nil && strings.Contains(failure.Message, "prolog") {
		a.notef("What the prolog wrote is in %s.", path)
	}
	a.Advice = fmt.Sprintf("Once the cause is gone, let it try again with: qmod -cj %d", j.Number)
	if e.Scheduler.RefusesHost {
		a.Advice = fmt.Sprintf("Once the cause is gone, %s, or have this run on an admin host: qmod -cj %d",
			e.resubmit(), j.Number)
	}
	said := slices.Concat(a.Scheduler, a.Prolog)
	if e.PrologsRefusal(j.row.Request(e.Site)) != nil || slices.ContainsFunc(said, asksToSubmitAgain) {
		a.Advice = "As it is, it would only fail again: " + e.resubmit() + ", corrected."
	}
}

// asksToSubmitAgain recognises the hooks' remedy for a fault of the job's own.
func asksToSubmitAgain(line string) bool {
	return strings.Contains(line, "submit the job again") || strings.Contains(line, "submit it again with")
}

// errorFile returns where Grid Engine sends a task's standard error.
func errorFile(j job, task int) string {
	o := j.Output
	name, taskID := j.Name+".e"+strconv.Itoa(j.Number), "undefined"
	if o.Merged {
		name = j.Name + ".o" + strconv.Itoa(j.Number)
	}
	if o.Array {
		taskID = strconv.Itoa(task)
		name += "." + taskID
	}
	path := strings.NewReplacer(
		"$HOME", o.Home, "$USER", j.Owner, "$JOB_ID", strconv.Itoa(j.Number), "$JOB_NAME", j.Name, "$TASK_ID", taskID,
	).Replace(o.Path)
	if rest, isInHome := strings.CutPrefix(path, "~/"); isInHome {
		path = filepath.Join(o.Home, rest)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(cmp.Or(o.Directory, o.Home), path)
	}
	isFolder, _ := wait.For(fileTimeout, func() bool { info, err := os.Stat(path); return err == nil && info.IsDir() })
	if o.Path == "" || isFolder {
		return filepath.Join(path, name)
	}
	return path
}

// fileTimeout is for a file server that hangs.
const fileTimeout = 2 * time.Second

// lastLinesAsUser returns the last lines of a regular file; none if it cannot be read with the ids, which may be nil.
func lastLinesAsUser(ids *syscall.Credential, path string) []string {
	content, _ := wait.For(fileTimeout, func() (content []byte) {
		if ids == nil {
			return endOf(path)
		}
		_ = file.As(int(ids.Uid), int(ids.Gid), func() error { content = endOf(path); return nil })
		return content
	})
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
}

func endOf(path string) []byte {
	const most = 64 << 10
	opened, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = opened.Close() }()
	info, err := opened.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, _ := io.ReadAll(io.NewSectionReader(opened, max(info.Size()-most, 0), most))
	return content
}

// prologsWords finds the hooks' last refusal of the task with its hint. If there is none and a
// prolog has failed, that is the site's own, and the last lines are its words.
func prologsWords(lines []string, number, task int, prologFailed bool) (words []string) {
	const lastLines, width = 3, 1000
	opening := fmt.Sprintf("gpusensor: job %d.%d ", number, task)
	for i, line := range slices.Backward(lines) {
		if !strings.HasPrefix(line, opening) {
			continue
		}
		words = []string{text.Cut(strings.TrimPrefix(line, "gpusensor: "), width)}
		if i+1 < len(lines) && strings.HasPrefix(lines[i+1], "hint: ") {
			words = append(words, text.Cut(lines[i+1], width))
		}
		if !prologFailed || !strings.Contains(line, " is requeued") {
			return words
		}
		words, lines = nil, lines[i+len(words):]
		break
	}
	for _, line := range lines[max(len(lines)-lastLines, 0):] {
		if prologFailed {
			words = append(words, text.Cut(line, width))
		}
	}
	return words
}
