package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxLine is where the shepherd takes the rest of a line of its config file for a new line.
const maxLine = 99_999

// Setting returns every value that the task's config file has for key, read as the shepherd
// reads it. The file holds the submitter's arguments and paths unescaped, so all but one of
// them may be forged.
func (t Task) Setting(key string) []string {
	content, _ := os.ReadFile(filepath.Join(t.Dir, "config"))
	return settingIn(content, key)
}

func settingIn(content []byte, key string) (values []string) {
	for whole := range strings.SplitSeq(string(content), "\n") {
		for whole != "" {
			line := whole[:min(len(whole), maxLine)]
			whole = whole[len(line):]
			if rest, ok := strings.CutPrefix(strings.TrimLeft(line, " ="), key); ok && strings.IndexAny(rest+"=", " =") == 0 {
				values = append(values, rest[min(len(rest), 1):])
			}
		}
	}
	return values
}

// hostSlots returns the job's slots on a parallel task's host, or 0. Open Cluster Scheduler
// has them in pe_slots, where Son of Grid Engine has those of all hosts. Taking the least
// serves both, and means that a forged line gains nothing.
func (t Task) hostSlots() (least int) {
	for _, value := range slices.Concat(t.Setting("host_slots"), t.Setting("pe_slots")) {
		if n, _ := strconv.Atoi(value); n > 0 && (least == 0 || n < least) {
			least = n
		}
	}
	return least
}

// ErrForged says that a job's own text imitates a setting that confinement depends on.
var ErrForged = errors.New("the job's arguments or paths have a line that imitates a setting of Grid Engine's")

// SystemdScope returns the slice and the scope that Open Cluster Scheduler is about to move
// the task to, or nothing. top is the cell's slice name, with which both begin.
func (t Task) SystemdScope(top string) (slice, scope string, err error) {
	enabled, slices, scopes := t.Setting("enable_systemd"), t.Setting("systemd_slice"), t.Setting("systemd_scope")
	if len(enabled) > 1 || len(slices) > 1 || len(scopes) > 1 {
		return "", "", ErrForged
	}
	if enabled == nil || enabled[0] == "0" || slices == nil || scopes == nil {
		return "", "", nil
	}
	top = regexp.QuoteMeta(top)
	validSlice := regexp.MustCompile(fmt.Sprintf(`^%s-jobs(-%d(\.%d)?)?\.slice$`, top, t.Job.Number, t.Job.Task))
	validScope := regexp.MustCompile(fmt.Sprintf(`^%s\.%d([.-][\w.-]+)?\.scope$`, top, t.Job.Number))
	if !validSlice.MatchString(slices[0]) || !validScope.MatchString(scopes[0]) {
		return "", "", ErrForged
	}
	return slices[0], scopes[0], nil
}

// Client is the kind of program that waits for a task at the submitter's end.
type Client int

// The kinds of Client.
const (
	NoClient Client = iota
	// RemoteCommand is qrsh with a command, or qrsh -inherit.
	RemoteCommand
	// RemoteShell is qlogin, or qrsh without a command.
	RemoteShell
)

// Client says who waits for the task.
func (t Task) Client() Client {
	// A batch job's script is a path, and a binary's name comes without a port to call back.
	if script := t.Setting("script_file"); len(script) == 1 && t.Setting("qrsh_control_port") != nil {
		switch script[0] {
		case "QRSH":
			return RemoteCommand
		case "QRLOGIN", "QLOGIN":
			return RemoteShell
		}
	}
	return NoClient
}
