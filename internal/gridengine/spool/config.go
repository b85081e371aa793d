package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/hint"
)

// maxLine is the longest line of a config file. The shepherd reads the rest as a new line.
const maxLine = 99_999

// Setting returns every value that the task's config file has for key, read as the shepherd
// reads it. The file holds the submitter's arguments and paths unescaped, so all but one of
// them may be forged.
func (t Task) Setting(key string) []string {
	content, _ := os.ReadFile(filepath.Join(t.Dir, "config"))
	return settingIn(content, key)
}

func settingIn(content []byte, key string) (values []string) {
	for rest := range strings.SplitSeq(string(content), "\n") {
		for rest != "" {
			line := rest[:min(len(rest), maxLine)]
			rest = rest[len(line):]
			if name, value := splitSetting(line); name == key {
				values = append(values, value)
			}
		}
	}
	return values
}

// splitSetting splits a line as the shepherd does: a blank separates as well as "=".
func splitSetting(line string) (name, value string) {
	const separators = " ="
	line = strings.TrimLeft(line, separators)
	end := strings.IndexAny(line, separators)
	if end < 0 {
		return line, ""
	}
	return line[:end], line[end+1:]
}

// EditSettings replaces the values of some keys, before the shepherd has read them. It fails if the
// job's own text gives any a second value, which the shepherd would prefer.
func (t Task) EditSettings(edit func(key, value string) string, keys ...string) error {
	path := filepath.Join(t.Dir, "config")
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, key := range keys {
		values := settingIn(content, key)
		if len(values) > 1 {
			return hint.With(ErrForged, forgedRemedy)
		}
		var before, after []byte
		found := false
		if values != nil {
			before, after, found = bytes.Cut(content, []byte("\n"+key+"="+values[0]+"\n"))
		}
		if !found {
			return fmt.Errorf("%s has no line for %s", path, key)
		}
		content = slices.Concat(before, []byte("\n"+key+"="+edit(key, values[0])+"\n"), after)
	}
	return os.WriteFile(path, content, 0o644)
}

const forgedRemedy = "put text of several lines in a file or a job script, and submit the job again"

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

// ScriptTimeout returns how long the shepherd lets a prolog run.
func (t Task) ScriptTimeout() time.Duration {
	const usual = 120
	value, _ := t.onlySetting("script_timeout")
	seconds, _ := strconv.ParseUint(value, 10, 31)
	return time.Duration(cmp.Or(seconds, usual)) * time.Second
}

// ErrForged says that a job's own text imitates a setting that confinement depends on.
var ErrForged = errors.New("the job's arguments or paths have a line that imitates a setting of Grid Engine's")

// SystemdScope returns the slice and the scope that Open Cluster Scheduler is about to move
// the task to, or empty names if it will not. Both begin with cellSlice, the cell's slice name.
func (t Task) SystemdScope(cellSlice string) (slice, scope string, err error) {
	enabled := t.Setting("enable_systemd")
	sliceNames := t.Setting("systemd_slice")
	scopeNames := t.Setting("systemd_scope")
	if len(enabled) > 1 || len(sliceNames) > 1 || len(scopeNames) > 1 {
		return "", "", ErrForged
	}
	if enabled == nil || enabled[0] == "0" || sliceNames == nil || scopeNames == nil {
		return "", "", nil
	}
	prefix := regexp.QuoteMeta(cellSlice)
	validSlice := regexp.MustCompile(fmt.Sprintf(`^%s-jobs(-%d(\.%d)?)?\.slice$`, prefix, t.Job.Number, t.Job.Task))
	validScope := regexp.MustCompile(fmt.Sprintf(`^%s\.%d([.-][\w.-]+)?\.scope$`, prefix, t.Job.Number))
	if !validSlice.MatchString(sliceNames[0]) || !validScope.MatchString(scopeNames[0]) {
		return "", "", ErrForged
	}
	return sliceNames[0], scopeNames[0], nil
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
	// A batch job can run a program named QRSH too, but only a real client has a control port.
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
