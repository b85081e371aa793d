package e2e

import (
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

const (
	siteFile   = " $SGE_ROOT/default/common/gpusensor.site"
	recordFile = " $SGE_ROOT/default/common/gpusensor.record"
	intentFile = " $SGE_ROOT/default/common/gpusensor.intent"
	eventsFile = " $SGE_ROOT/default/common/gpusensor.events"
	drainsFile = " $CELL/spool/node01/gpusensor.drains"
	hostConfig = " /etc/gpusensor/config.yaml"
	jsvScript  = " $SGE_ROOT/default/common/gpusensor.jsv"
	usageDir   = " $SGE_ROOT/default/common/gpusensor.usage"
	cellConfig = " $SGE_ROOT/default/common/gpusensor.yaml"
	// hideFolder gives the host an empty one for usage records, in which it cannot write.
	hideFolder = "mount -t tmpfs -o ro none $(gpusensor setup --export | sed -n 's/^usage_dir: //p'); "
	// ownCommonDir gives the host a copy, own, in which only the folder for usage records is still shared.
	ownCommonDir = "cp -a $SGE_ROOT/default/common own; mount --bind" + usageDir + " own/gpusensor.usage; " +
		"mount --rbind own $SGE_ROOT/default/common; "
	noJobs = "qdel -u root; while qstat | grep -q .; do sleep 0.2; done"
)

var (
	plainSetup = []string{"gpusensor setup"}
	newPath    = []string{"PATH", "$CELL/bin/gpusensor"}
	newFolder  = []string{"DIR", "$(mktemp -u $PWD/usage.XXX)"}
)

func setPolicy(policy string) string {
	return "echo '{version: 1, policy: " + policy + "}' >" + cellConfig + "; "
}

// remediesForWholeCards are for a cell that is not set up, with two hosts of two cards.
var remediesForWholeCards = []remedyCase{
	{check: "sensor-not-configured"},
	{check: "sensor-not-configured",
		damage: "(qconf -sconf node02 | grep shepherd_cmd; echo load_sensor none) >node02; qconf -Mconf node02"},
	{check: "complex-wrong", damage: addComplexes("cuda.0.freeMem cuda.0.freeMem INT <= YES NO 0 0")},
	{check: "complex-clash", edit: "s/^rival *cuda.7.name/rival rival/",
		damage: "qconf -sc | grep -v '^cuda.7.name ' >complexes; qconf -Mc complexes; " +
			addComplexes("rival cuda.7.name INT <= YES NO 0 0")},
	{check: "complexes-missing"},
	{check: "capacity-wrong", damage: setValues("node02", "gpu=3")},
	{check: "capacity-missing", damage: "qconf -dattr exechost complex_values gpu node02"},
	{check: "stored-model-wrong", damage: setValues("node02", "cuda.mem=40G")},
	{check: "own-model-wrong", damage: setValues("global", "cuda.cc=12")},
	{check: "wrapper-missing",
		damage: "qconf -sconf node02 | grep -v -e ^shepherd_cmd -e '^#' >node02; qconf -Mconf node02"},
	{check: "setup-interrupted",
		damage: `sed -i 's/"changes":\[/&{"kind":"notice","object":"global","after":"due"},/'` + recordFile},
	{check: "qstat-denied", damage: "qconf -dh node02 -ds node02"},
	{check: "setup-blocked", damage: addComplexes("gpu gpu INT <= YES JOB 1 0"),
		after: addComplexes("gpu gpu INT <= YES JOB 0 0")},
	{check: "keep-active", edit: "s/,KEEP_ACTIVE=true//",
		damage: editGlobal("execd_params", "ENABLE_ADDGRP_KILL=false,KEEP_ACTIVE=true")},
	{check: "quota-wrong", damage: "qconf -drqs gpusensor"},
	{check: "file-writable", damage: "chmod o+w $CELL/bin/gpusensor"},
	{check: "file-writable", damage: "touch /etc/gpusensor/config.yaml; chmod 666 /etc/gpusensor/config.yaml"},
	{check: "file-owner", damage: "chown alice $CELL/bin"},
	{check: "cards-drained", saying: "fan", damage: "gpusensor drain 1 --reason fan",
		run: []string{"gpusensor resume 1"}},
	{check: "count-not-consumable", damage: addComplexes("gpu gpu INT <= YES NO 0 0"),
		run: []string{"qconf -mc"}, edit: "/^gpu /s/ NO / JOB /"},
	{check: "site-file-damaged", damage: "echo { >" + siteFile, before: "rm" + siteFile, run: plainSetup},
	{check: "usage-not-shared", damage: `sed -i 's/,"usage_dir":"[^"]*"//'` + siteFile, run: plainSetup},
	{check: "usage-folder-unreadable", damage: "mv" + usageDir + " moved", run: plainSetup},
	{check: "usage-folder-unreadable", damage: "mv" + usageDir + " moved", fill: newFolder},
	{check: "usage-not-arriving", damage: hideFolder, fill: newFolder},
	{check: "usage-held-up", damage: hideFolder + "qsub -o /dev/null -j y -l gpu=1,h=node01 -b y true",
		fill: newFolder},
	{check: "site-file-missing", run: plainSetup, fit: func(nodes []*testcell.Host) {
		nodes[1].Run("install -d -o sgeadmin" + usageDir + "; " + ownCommonDir) // to which setup goes back
		nodes[0].Run("rm" + siteFile)
	}, after: "cp" + siteFile + " own"},
	{check: "program-missing", damage: editGlobal("load_sensor", "/not/there/gpusensor"), fill: newPath,
		fit: func(nodes []*testcell.Host) { nodes[1].Run("umount -l $SGE_ROOT/default/common") }},
	{check: "queue-in-error", damage: `qconf -mattr queue prolog /bin/false all.q@node02
		qsub -o /dev/null -j y -l h=node02 -b y true; until qselect -qs E; do sleep 0.2; done
		qdel -u root; qconf -purge queue prolog all.q@node02`},
	{check: "jobs-in-error", damage: `qsub -o $PWD/later/out -j y -l gpu=1 -b y true
		until qstat | grep -q Eqw; do sleep 0.2; done; mkdir later`},
	{check: "jsv-broken", damage: "install /dev/null" + jsvScript + "; " + editGlobal("jsv_url", jsvScript)},
	{check: "jsv-missing", damage: editGlobal("jsv_url", "none")},
	{check: "jobs-unmatched",
		damage: `gpusensor setup --policy=false
		for request in gpu=3 gpu=1,cuda.model=h100 gpu=1,cuda.mem=81G gpu=1,cuda.cc=12; do
			qsub -l $request -b y true
		done`},
	{check: "jobs-fractional", damage: "qsub -h -l gpu=0.5 -b y true"},
	{check: "launcher-not-used", damage: `qconf -mattr pe start_proc_args "root@$CELL/bin/gpusensor prolog" smp`},
	{check: "count-redefined", damage: addComplexes("gpu gpu INT <= YES YES 0 0")},
	{check: "count-queues-changed", damage: addQueue("gpu.q", "slots 2", "hostlist node01", "complex_values gpu=2")},
	{check: "forced-count-on-host", damage: addComplexes("gpu gpu INT <= FORCED YES 0 0")},
	{check: "cards-uncounted", damage: "qconf -dattr exechost complex_values gpu node02",
		words: "give them a capacity", before: setValues("node02", "gpu=2")},
	{check: "own-model-wrong", damage: "qconf -aattr queue complex_values cuda.cc=12 gpu.q",
		run: []string{"qconf -mq"}, fill: []string{"-mq", "-mq gpu.q"}, edit: "s/,cuda.cc=[0-9.]*//"},
	{check: "own-capacity-wrong", edit: "s/gpu=5/gpu=2/", damage: "qconf -mattr queue complex_values gpu=5 gpu.q"},
	{check: "count-unknown",
		damage: addComplexes("gpu_h100 gpu_h100 INT <= YES JOB 0 0") + setValues("node02", "gpu_h100=2")},
	{check: "queue-without-cards", damage: addQueue("cuda.q", "slots 2", "hostlist node01")},
}

// remediesForParts are for a cell of which only all.q is covered. node01 has two models and a
// shared card, node02 a card that can have MIG on, and node03 none.
var remediesForParts = []remedyCase{
	{check: "setup-blocked", run: []string{"qconf -mc"}, edit: "/^mig.1g.10gb /d",
		staying: []string{"complexes-missing", "capacity-wrong", "quota-wrong", "cards-out-of-service", "mig-changed"},
		damage:  addComplexes("mig.1g.10gb mig.1g.10gb BOOL == YES NO 0 0"),
		fit:     func(nodes []*testcell.Host) { nodes[1].GPUs.Partition(0, "1g.10gb", "3g.40gb") }},
	{check: "mig-changed", damage: setValues("node02", "gpu=7")},
	{check: "mig-changed", damage: setValues("node02", "mig.1g.10gb=5")},
	{check: "mig-queues-changed", damage: addQueue("cpu.q", "hostlist node02", "prolog NONE", "epilog NONE")},
	{check: "hooks-changed", damage: "qconf -mattr queue epilog NONE all.q"},
	{check: "setup-blocked", damage: editGlobal("prolog", "/bin/true [x]"),
		run: []string{"qconf -mconf"}, edit: "s/^prolog.*/prolog none/"},
	{check: "launcher-not-used", damage: addQueue("own.q", "hostlist node02 node03", "epilog NONE", "prolog NONE") +
		`qconf -mattr queue prolog "root@$CELL/bin/gpusensor prolog" own.q`},
	{check: "epilog-missing", after: "qconf -dq own.q"},
	{check: "link-missing", damage: "rm $CELL/bin/gpusensor-shepherd"},
	{check: "wrapper-lenient", damage: `sed -i 's/,"strict":\[[^]]*\]//'` + siteFile},
	{check: "left-open"},
	{check: "copy-enabled", damage: "qmod -d all.q@node01"},
	{check: "copy-differs", saying: "all.t4.q", damage: "qmod -e '*'; qconf -mattr queue priority 5 all.t4.q",
		run: []string{"qconf -mq all.t4.q"}, edit: "s/^priority.*/priority 0/"},
	{check: "wrapper-hides-script", damage: editGlobal("shepherd_cmd", "/bin/true")},
	{check: "wrapper-hides-script", damage: editGlobal("shepherd_cmd", "none")},
	{check: "capacity-without-cards", damage: setValues("node03", "gpu=2")},
	{check: "capacity-without-cards", edit: "s/^complex_values.*/complex_values NONE/",
		damage: addQueue("none.q", "hostlist node03", "complex_values gpu=2"), after: "qconf -dq none.q"},
	{check: "own-model-wrong", damage: setValues("node03", "cuda.cc=8")},
	{check: "stored-model-wrong", damage: setValues("node01", "cuda.cc=8")},
	{check: "capacity-wrong", damage: setValues("node01", "gpu=3")},
	{check: "setup-pending", damage: `sed -i 's/"counts":/"silent":["node03"],&/'` + siteFile},
	{check: "queue-values-wrong", damage: "qconf -mattr queue complex_values gpu_mem=1G all.share1.q@node01"},
	{check: "queue-values-wrong", damage: "qconf -dq all.t4.q"},
	{check: "rule-misses-copy", edit: "s/^complex_values */&ram=8G,/", after: "gpusensor setup",
		damage: addComplexes("ram ram MEMORY <= YES YES 0 0") + "qconf -aattr queue complex_values ram=8G all.q@node01"},
	{check: "shares-changed", damage: `sed -i 's/"uuid":"GPU-/&of-an-earlier-card-/'` + siteFile},
	{check: "models-mixed", damage: "gpusensor setup --by-model=false", run: []string{"gpusensor setup --by-model"}},
	{check: "setup-blocked", saying: "runs in it", run: []string{"qmod -d all.t4.q@node01"}, after: noJobs,
		staying: []string{"capacity-wrong", "shares-changed"},
		damage: `qsub -o /dev/null -j y -q all.t4.q -l gpu=1 -b y sleep 600
		until qstat -s r | grep -q .; do sleep 0.2; done
		qconf -mattr queue subordinate_list all.t4.q cpu.q; qconf -dattr queue hostlist node01 all.q`},
	{check: "setup-blocked", run: []string{"qconf -mq cpu.q"}, edit: "s/^subordinate_list.*/subordinate_list NONE/",
		staying: []string{"capacity-wrong", "shares-changed", "queue-values-wrong"}},
	{check: "models-changed"},
	{check: "cards-missing", fit: func(nodes []*testcell.Host) { nodes[1].GPUs.Count = 0 },
		staying: []string{"capacity-without-cards", "driver-unusable"}},
}

// remediesForHabits are for a cell that is not set up, with one host of four H100s.
var remediesForHabits = []remedyCase{
	{check: "setup-blocked", run: []string{"gpusensor setup --count gpu"},
		damage: addComplexes("gpu gpu INT <= YES JOB 0 0", "ngpus ngpus INT <= YES JOB 0 0") +
			setValues("node01", "gpu=4,ngpus=4")},
	{check: "setup-blocked", run: []string{"qconf -mrqs"}, edit: "s/name *gpusensor/name ours/",
		after:  "gpusensor setup",
		damage: "qconf -srqs gpusensor | sed 's/description.*/description ours/' >quota; qconf -Mrqs quota"},
	{check: "jobs-without-count", damage: "qconf -drqs ours; qsub -h -l ngpus=1 -b y true",
		run: []string{"gpusensor setup --count NAME"}, fill: []string{"NAME", "ngpus"}},
	{check: "count-not-consumable", damage: noJobs + "; " + addComplexes("ngpus ngpus INT <= YES NO 0 0"),
		run: []string{"gpusensor setup --count NAME"}, fill: []string{"NAME", "gpu"}},
	{check: "calendar-blocks-jobs",
		damage: `printf '%s\n' 'calendar_name leap' 'year 29.2.2036=off' 'week NONE' >calendar; qconf -Acal calendar
		qconf -mattr queue calendar leap all.q@node01`,
		after: "timeout 60 qsub -sync y -o /dev/null -j y -b y true && qconf -purge queue calendar all.q@node01"},
	{check: "cards-stranded", saying: "first need a queue",
		damage: setValues("node01", "slots=16") + "qsub -o /dev/null -j y -pe smp 16 -b y sleep 600",
		run:    []string{"qconf -aq gpu.q", "gpusensor setup"}, edit: "s/^hostlist.*/hostlist node01/"},
	{check: "cards-stranded", saying: "would keep room"},
	{check: "cards-stranded", saying: "has not kept room", edit: "s/slots=[0-9]*/slots=8/", after: noJobs},

	{check: "policy-not-installed", damage: setPolicy("{}"), run: []string{"gpusensor setup --policy"}},
	{check: "policy-quota-wrong", damage: setPolicy("{gpus_at_once: {users: {other: 2}}}")},
	{check: "policy-mismatch", damage: setPolicy("{queues: {no.q: {}}}"), after: "gpusensor setup"},
	{check: "policy-mismatch", damage: setPolicy("{tiers: [{project: lab}]}"), edit: "s/^name.*/name lab/"},
	{check: "policy-mismatch", damage: setPolicy("{memory_complex: ram}"), edit: "$a ram ram MEMORY <= YES YES 0 0"},
	{check: "policy-mismatch",
		damage: "qconf -mattr queue rerun TRUE gpu.q; " + setPolicy("{defaults: {rerun: false}, queues: {gpu.q: {}}}")},
	{check: "policy-mismatch", damage: setPolicy("{gpus_per: host}")},

	{check: "own-capacity-wrong",
		damage: "gpusensor setup --policy=false; rm" + cellConfig + "; " + countOfAnotherModel},
	{check: "own-capacity-wrong", damage: setValues("node01", "gpu_a100=4"),
		run: []string{"gpusensor setup --count gpu_a100=MODEL"}, fill: []string{"MODEL", "h100"}},
	{check: "environment-without-cards", damage: addEnvironment("gpu_pe", "\\$pe_slots") +
		"qconf -mattr queue slots 4 gpu.q; qconf -mattr queue pe_list gpu_pe gpu.q"},
}

var countOfAnotherModel = addComplexes("gpu_a100 gpu_a100 INT <= YES JOB 0 0") + setValues("node01", "gpu_a100=4") +
	"gpusensor setup"

// remediesForUpkeep are for a cell that is set up, with one host of two A100s that can have MIG on.
func remediesForUpkeep() []remedyCase {
	const (
		brokenConfig = "echo '{version: 1, jobs: {confine: maybe}}' >" + hostConfig
		movingScript = `printf '%s\n' '#!/bin/sh' 'systemd-run --scope --property=devices "$@"' >starter; `
	)
	onNode := func(script string) func([]*testcell.Host) {
		return func(nodes []*testcell.Host) { nodes[0].Run(script) }
	}
	processOnInstance := func(pid int64) func([]*testcell.Host) {
		return func(nodes []*testcell.Host) { nodes[0].GPUs.Cards[1].Instances[0].Processes[0] = pid }
	}
	return []remedyCase{
		{check: "configuration-broken", damage: brokenConfig,
			words:  "edit it, then: gpusensor check-config",
			before: "sed -i s/maybe/true/" + hostConfig + "; gpusensor check-config"},
		{check: "state-unreadable", damage: "echo { >" + drainsFile,
			words: "remove the file", before: "rm" + drainsFile},
		{check: "sensor-error", onMaster: true, damage: "echo { >" + drainsFile,
			words: "remove the file", before: "rm" + drainsFile},
		{check: "sensor-error", onMaster: true, saying: "is gone", damage: "rm" + siteFile},
		{check: "run-directory-full", damage: "mount -o remount,size=1M /run; ! cat /dev/zero >/run/filler",
			words: "make room in /run", before: "rm /run/filler"},
		// To change usage.log does not move the record that waits.
		{check: "usage-not-logged", words: "make room for /var/log/gpusensor/", before: "rm /var/log/filler",
			damage: `mount -o remount,size=1M /var/log; ! cat /dev/zero >/var/log/filler
			qsub -sync y -o /dev/null -j y -l gpu=1 -b y true; touch -d '2 minutes ago' /run/gpusensor/unlogged/*
			echo '{version: 1, usage: {log: /run/usage.jsonl}}' >` + hostConfig},
		{check: "script-moves-jobs", damage: movingScript + "qconf -mattr queue starter_method $PWD/starter all.q",
			words:  "only to a cgroup inside its own",
			before: "sed -i 's/systemd-run.* \"/exec \"/' starter"},
		{check: "launcher-missing", damage: "mv $CELL/bin/gpusensor-hook .",
			words: "install the whole package", before: "install gpusensor-hook $CELL/bin"},
		{check: "cluster-unreadable", onMaster: true, damage: "mount --bind /bin/false $(command -v qconf)",
			words: "check that qconf -sc works", before: "umount $(command -v qconf); qconf -sc"},
		{check: "tend-cannot-tell", onMaster: true, before: editGlobal("mailer", "/bin/true"), after: "rm" + hostConfig,
			damage: editGlobal("administrator_mail", "ops") + editGlobal("mailer", "/bin/false") + brokenConfig +
				"; while gpusensor tend; do sleep 0.5; done"},
		{check: "events-damaged", onMaster: true, damage: "echo { >" + eventsFile, after: "gpusensor tend"},
		{check: "policy-missing", onMaster: true, damage: setPolicy("{}") + "gpusensor setup --policy; rm" + cellConfig,
			words: `write "policy: {}"`, before: setPolicy("{}")},
		{check: "instance-out-of-service", words: "gpusensor status shows whose that is",
			before: "gpusensor status | grep -w 'process 1'", mend: processOnInstance(0),
			fit: func(nodes []*testcell.Host) {
				nodes[0].GPUs.Partition(1, "3g.40gb")
				nodes[0].Await("qconf -se node01 | grep -q cuda.mig=1")
				nodes[0].Run("cp" + siteFile + " earlier.site; gpusensor setup")
				processOnInstance(1)(nodes)
			}},
		{check: "sensor-error", onMaster: true, saying: "is gone", fit: onNode(ownCommonDir + "rm" + siteFile),
			words: "gpusensor.site from the head node to the same place", before: "cp" + siteFile + " own"},
		{check: "site-file-differs", onMaster: true, damage: "cp earlier.site own/gpusensor.site",
			words: "gpusensor.site to the same place on node01", before: "cp" + siteFile + " own"},
		{check: "intent-damaged", onMaster: true, damage: "echo { >" + intentFile},
		{check: "record-damaged", onMaster: true, damage: "echo { >" + recordFile},
	}
}

func TestRemediesForUpkeep(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(2, testdriver.A100)
	c.Nodes[0].EnableMIG()
	equip(c, "", nil)
	runRemedies(t, c, remediesForUpkeep()...)

	// The node's execd comes back with an earlier release. This is last, since it needs the repository's history.
	node, earlier := c.Nodes[0], release(t, "f100df0")
	node.StopExecd()
	node.Run("cp -a $CELL/bin own-bin; install " + earlier + " own-bin; mount --bind own-bin $CELL/bin")
	runRemedies(t, c,
		remedyCase{check: "execd-down", onMaster: true, staying: []string{"launcher-missing"},
			words: "start sge_execd there", mend: func([]*testcell.Host) { node.StartExecd() }},
		remedyCase{check: "sensor-outdated", onMaster: true, words: "upgrade gpusensor there",
			before: "install $CELL/bin/gpusensor own-bin/new; mv own-bin/new own-bin/gpusensor"})
}

func TestRemediesForWholeCards(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Nodes[1].GPUs.Fill(2, testdriver.H100)
	runRemedies(t, c, remediesForWholeCards...)
}

func TestRemediesForParts(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	fit(c.Nodes[0], testdriver.H100, testdriver.H100, testdriver.T4)
	c.Nodes[1].GPUs.Fill(1, testdriver.A100)
	c.Nodes[1].EnableMIG()
	equip(c, "--queue all.q --by-model --share node01:1", nil)
	c.Master.Run("gpusensor doctor")
	runRemedies(t, c, remediesForParts...)
}

func TestRemediesForASitesHabits(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, "true")
	runRemedies(t, c, remediesForHabits...)
}
