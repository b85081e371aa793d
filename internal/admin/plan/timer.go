package plan

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// TendSilence is how long tend may go without a run before it is taken to have stopped.
const TendSilence = 5 * time.Minute

// TendPath returns the file that each run of tend locks and writes.
func TendPath(commonDir string) string { return filepath.Join(commonDir, "gpusensor.tend") }

// Timer is what a host has for running tend.
type Timer struct {
	// Units is the path of its two units of systemd, without their suffix; "" where those cannot be installed.
	Units string
	// Service is the text of the one that is there, if its timer is enabled. IsMasked says that the site wants none.
	Service  string
	IsMasked bool
	// Env has the variables that find the cell, as NAME=value, with SGE_ROOT first.
	Env []string
}

// TimerUnit starts the service of the same name.
const TimerUnit = `[Unit]
Description=Run gpusensor tend each minute

[Timer]
OnActiveSec=1min
OnUnitActiveSec=1min
AccuracySec=1s

[Install]
WantedBy=timers.target
`

func (t Timer) address() Address { return Address{Kind: TimerKind, Object: t.Units} }

func unitWord(word string) string { return strings.ReplaceAll(strconv.Quote(word), "%", "%%") }

// isForThisCell is false if another cell of the same name has the units.
func (t Timer) isForThisCell() bool {
	return t.Units != "" && (t.Service == "" || strings.Contains(t.Service, unitWord(t.Env[0])))
}

func (t Timer) service(program string) string {
	return "[Unit]\nDescription=Look after the GPUs of a Grid Engine cell\n\n[Service]\nType=oneshot\n" +
		"Environment=" + strings.Join(list.Map(t.Env, unitWord), " ") + "\n" +
		"ExecStart=" + program + " tend\nTimeoutStartSec=5min\nLogLevelMax=notice\n" +
		"KillMode=process\n" // a mailer delivers after it has returned
}

// CronLine returns the line of a file in /etc/cron.d that does the timer's work.
func (t Timer) CronLine(program string) string {
	words := list.Map(slices.Concat([]string{"env"}, t.Env, []string{program, "tend"}), text.Quote)
	return "* * * * * root " + strings.ReplaceAll(strings.Join(words, " "), "%", `\%`) + " >/dev/null 2>&1"
}

// timerSettings add none while tend runs from elsewhere.
func (v *view) timerSettings() (settings Settings) {
	switch t := v.Timer; {
	case t == nil || t.IsMasked || v.IsTended && t.Service == "":
	case t.isForThisCell():
		settings.set(t.address(), t.service(v.goal.Path))
	case !v.IsTended:
		v.notes.add("no timer of systemd can be installed from here. For new hosts, changed cards and mail, "+
			"put this in /etc/cron.d/gpusensor on the head node: %s", t.CronLine(v.goal.Path))
	}
	return settings
}

// timer takes it out, and the sign that tend should be running.
func (r *remover) timer() (settings Settings) {
	if t := r.Timer; t != nil && t.isForThisCell() && t.Service != "" {
		settings.set(t.address(), "")
	} else if r.IsTended {
		r.notes.add("gpusensor tend is run from elsewhere, and will change nothing; take it out of cron, " +
			"or run gpusensor uninstall on the host that has its timer")
	}
	return settings
}

func timerSteps(changes []Change) []Step {
	name := filepath.Base(changes[0].Object) + ".timer"
	summary := "have " + name + " run gpusensor tend each minute, " +
		"which sets up new hosts and cards, and mails about faults"
	if isRemoval(changes[0]) {
		summary = "remove " + name
	}
	return []Step{{Summary: summary, Changes: changes}}
}
