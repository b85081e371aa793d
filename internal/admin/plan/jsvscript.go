package plan

import (
	"os"
	"path/filepath"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
)

// qmaster refuses every job while its JSV is missing or fails, and gives it no arguments. So jsv_url names a
// script in the cell's common directory, which qmaster has even where it lacks the program.

func scriptPaths(commonDir string) []string {
	return []string{filepath.Join(commonDir, cluster.ChecksScriptName), filepath.Join(commonDir, cluster.PolicyScriptName)}
}

// loadScripts returns them by path. One that cannot be run counts as damaged.
func loadScripts(commonDir string) map[string]string {
	scripts := map[string]string{}
	for _, path := range scriptPaths(commonDir) {
		if info, err := os.Stat(path); err == nil {
			content, _ := os.ReadFile(path)
			if scripts[path] = string(content); info.Mode()&0o005 != 0o005 || len(content) == 0 {
				scripts[path] += damaged
			}
		}
	}
	return scripts
}

// damaged ends the value of such a script.
const damaged = "\ndamaged"

// IsBroken reports whether the value of a ScriptKind is that of a script which qmaster cannot run.
func IsBroken(script string) bool { return script == "" || strings.HasSuffix(script, damaged) }

func scriptHead(own cluster.Command) string {
	head := "#!/bin/sh\n# Written by gpusensor setup. Do not edit or remove it while it is the jsv_url.\n"
	if own != "" {
		head += cluster.SitesJSVLine + string(own) + "\n"
	}
	return head
}

// policyScript refuses all jobs if the program fails.
func policyScript(program string, own cluster.Command) string {
	return scriptHead(own) + "exec " + program + " jsv --with " + text.Quote(own.Program()) + "\n"
}

// checksScript leaves jobs to the site's JSV, or accepts them, if the program fails. The shell stays, to
// start the program again should that end. If it ends in mid-job, qmaster starts anew and tries once more.
func checksScript(program string, own cluster.Command) string {
	with, fallback := "", "echo STARTED; state=started"
	if own != "" {
		with = " --with " + text.Quote(own.Program())
		fallback = "{ echo START; exec cat; } | " + text.Quote(own.Program()) + " 2>&3; exit"
	}
	return scriptHead(own) + strings.NewReplacer("PROGRAM", program, " WITH", with, "FALLBACK", fallback).Replace(
		`exec 3>&2 2>/dev/null # qmaster refuses a job for anything on standard error
works() {
	[ "$(date +%s)" -ge "$retry" ] || return
	printf 'START\nPARAM CONTEXT client\nPARAM N trial\nBEGIN\n' | timeout -s KILL 3 PROGRAM jsv --policy=false |
		grep -q '^RESULT STATE ACCEPT' && return
	retry=$(($(date +%s) + 60))
	logger -t gpusensor -p daemon.warning "jobs are not checked, since PROGRAM jsv does not answer"
	return 1
}
state=idle retry=0
while read -r line; do
	case $state:$line in
	idle:START)
		if works; then
			GPUSENSOR_JSV_STARTED=1 PROGRAM jsv --policy=false WITH && exit
		else
			FALLBACK
		fi ;;
	started:"PARAM N "*) state=named ;; # the job's arguments, which may have any line, come before its name
	named:BEGIN) echo RESULT STATE ACCEPT; state=idle ;;
	idle:QUIT) exit ;;
	esac
done
`)
}
