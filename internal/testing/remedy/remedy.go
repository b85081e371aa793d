// Package remedy says which of doctor's remedies are carried out in a cell, and why the others are not.
// Doctor's tests hold each finding against that, and the end-to-end tests what they have run.
package remedy

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
)

// listed has a line for each test, check and kind of command: "TestName check qconf -mq".
//
//go:embed run.txt
var listed string

// command matches as much of one as tells its kind.
var command = regexp.MustCompile(`\b(` +
	`gpusensor setup( --(policy|force|count|path|usage-dir|by-model|export|from|dry-run))*|` +
	`gpusensor (install-complexes|uninstall|drain|resume|tend|doctor|status|check-config|why)|` +
	`(qconf|qmod|nvidia-smi|mount|ps) -\w+|systemctl \w+|` +
	`qstat -f|qdel|qalter|chmod|chown|rm|modprobe|ldconfig|dmesg|nvidia-smi|nvidia-bug-report)\b`)

// onlyShow change nothing, and so make no finding go.
var onlyShow = []string{
	"gpusensor doctor", "gpusensor status", "gpusensor check-config", "gpusensor why", "gpusensor setup --dry-run",
	"qconf -sc", "qstat -f", "ps -fp", "dmesg", "nvidia-smi", "nvidia-smi -q", "nvidia-bug-report",
}

// needTheDriver act on NVIDIA's driver or services, which a cell lacks.
var needTheDriver = []string{
	"modprobe", "ldconfig", "nvidia-smi -i", "nvidia-smi -r", "systemctl restart",
}

// ByHand is the kind of a remedy that is only words.
const ByHand = "by hand"

// NeedHardware has the problems for which no cell has a remedy, with the reason.
var NeedHardware = map[string]string{
	"driver-unusable": "it takes installing or loading NVIDIA's driver, or a reboot",
	"cards-slow":      "it takes a host's power supplies or cooling",
}

// Kinds returns those of the commands in a text that a cell can run to make a finding go.
func Kinds(text string) []string {
	return slices.DeleteFunc(command.FindAllString(text, -1), func(kind string) bool {
		return slices.Contains(onlyShow, kind) || slices.Contains(needTheDriver, kind)
	})
}

// NotRun returns those of the Kinds in a finding's text that no test runs for its check.
func NotRun(check, text string) []string {
	return slices.DeleteFunc(Kinds(text), func(kind string) bool {
		return strings.Contains(listed, " "+check+" "+kind+"\n")
	})
}

// Run is a kind of command that a test runs for a check.
type Run struct{ Test, Check, Kind string }

// Listed returns all.
func Listed() (runs []Run) {
	for line := range strings.Lines(listed) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		runs = append(runs, Run{words[0], words[1], words[2]})
	}
	return runs
}
