package e2e

import (
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// addQueue returns a script that copies all.q under a name, with entries such as "slots 4" in place of its own.
func addQueue(name string, entries ...string) string {
	script := "SGE_SINGLE_LINE=1 qconf -sq all.q | sed -e 's/^qname.*/qname " + name + "/'"
	for _, entry := range entries {
		script += " -e 's|^" + strings.Fields(entry)[0] + " .*|" + entry + "|'"
	}
	return script + " >queue; qconf -Aq queue; "
}

// addEnvironment returns a script that copies smp under a name, with another allocation rule.
func addEnvironment(name, rule string) string {
	return `qconf -sp smp |
		sed -e 's/^pe_name.*/pe_name ` + name + `/' -e 's/^allocation_rule.*/allocation_rule ` + rule + `/' >environment
		qconf -Ap environment; `
}

func setValues(host, values string) string {
	return "qconf -mattr exechost complex_values '" + values + "' " + host + "; "
}

// siteCell has no gpusensor in its configuration, and four H100s on each host.
func siteCell(t *testing.T, hosts int, script string) (c *testcell.Cell, before string) {
	c = testcell.Start(t, program, hosts)
	for _, node := range c.Nodes {
		node.GPUs.Fill(4, testdriver.H100)
	}
	c.Write("probe", probeScript)
	c.Write("holder", "./probe\nuntil [ -e stop.$JOB_ID ]; do sleep 0.1; done\n")
	c.Master.Run(script)
	return c, c.Master.Run(wholeConfiguration)
}

// mixedSiteCell is siteCell with two H100s and two T4s on node01.
func mixedSiteCell(t *testing.T, hosts int, script string) (c *testcell.Cell, before string) {
	c, before = siteCell(t, hosts, script)
	gpus := c.Nodes[0].GPUs
	h100s := gpus.Cards
	gpus.Fill(4, testdriver.T4)
	gpus.Cards[0], gpus.Cards[1] = h100s[0], h100s[1]
	return c, before
}

// cardsOf runs a job, and returns the host's numbers of the cards that it got.
func cardsOf(host *testcell.Host, request string) string {
	output := runJob(host, request+" probe")
	if _, rest, found := strings.Cut(output, " host="); found && !strings.Contains(output, "\n") {
		cards, _, _ := strings.Cut(rest, " ")
		return cards
	}
	return output
}

func TestSetupAdoptsEachHabit(t *testing.T) {
	t.Parallel()
	for name, habit := range map[string]struct {
		site, flags, found string
		mixed              bool
		cards              map[string]string
	}{
		"a count of another name": {
			site: addComplexes("gpus g INT <= YES YES 0 0") + setValues("node01", "gpus=4"), flags: "--queue all.q",
			found: "gpus (INT, for each slot, shortcut g) has a capacity on node01",
			cards: map[string]string{"-l gpus=2": "0,1", "-pe smp 3 -l g=1": "0,1,2", "": ""},
		},
		"a fraction for each slot": {
			site:  addComplexes("gpus gpus DOUBLE <= YES YES 0 0") + setValues("node01", "gpus=4"),
			flags: "--queue all.q",
			found: "Cards are counted by gpus.",
			cards: map[string]string{"-pe smp 4 -l gpus=0.25": "0", "-pe smp 3 -l gpus=0.67": "0,1", "-l gpus=1": "0"},
		},
		"a marker beside the count": {
			site: addComplexes("gpu gpu BOOL == YES NO 0 0", "cuda cuda INT <= YES JOB 0 0") +
				setValues("node01", "gpu=true,cuda=4"),
			flags: "--queue all.q",
			found: "gpu (BOOL) marks hosts",
			cards: map[string]string{"-l gpu,cuda=2": "0,1", "-l gpu": ""},
		},
		"a BOOL consumable": {
			site:  addComplexes("gpu gpu BOOL EXCL YES YES 0 0") + setValues("node01", "gpu=true"),
			flags: "--queue all.q",
			found: "gpu (BOOL",
			cards: map[string]string{"-l gpu=true": "0", "-pe smp 4 -l gpu": "0", "-l gpu=false": ""},
		},
		"a count for each model": {
			site: addComplexes("coproc_h100 h100 INT <= YES JOB 0 0", "coproc_t4 t4 INT <= YES JOB 0 0") +
				setValues("node01", "coproc_h100=2,coproc_t4=2"),
			flags: "--queue all.q",
			found: "coproc_h100 (model h100), coproc_t4 (model t4)", mixed: true,
			cards: map[string]string{"-l coproc_t4=1": "2", "-l coproc_t4=2": "2,3", "-l coproc_h100=2": "0,1"},
		},
		"a card for each slot": {
			site:  addEnvironment("gpu", "$pe_slots") + addQueue("gpu.q", "slots 4", "pe_list gpu"),
			flags: "--count slots --queue gpu.q",
			found: "gpu.q has at most 4 slots on node01, and the parallel environment gpu",
			cards: map[string]string{"-pe gpu 2": "0,1", "-q gpu.q": "0"},
		},
		"a FORCED count in a queue": {
			site:  addComplexes("gpu gpu INT <= FORCED JOB 0 0") + addQueue("gpu.q", "complex_values gpu=4"),
			flags: "--queue gpu.q,all.q",
			found: "FORCED) has its capacity in gpu.q on node01",
			cards: map[string]string{"-l gpu=2": "0,1", "": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := siteCell
			if habit.mixed {
				start = mixedSiteCell
			}
			c, before := start(t, 1, habit.site)
			counts := `qconf -sc | awk '$6 != "NO" && !/^#/ { print $1, $3, $6 }'`
			sitesCounts := c.Master.Run(counts)
			wantText(t, c.Master.Run("gpusensor setup "+habit.flags), habit.found)
			wantEqual(t, c.Master.Run(counts), sitesCounts)
			alice := c.Master.As("alice")
			for request, want := range habit.cards {
				if got := cardsOf(alice, request); got != want {
					t.Errorf("qsub %s: got the cards %q, want %q", request, got, want)
				}
			}
			c.Nodes[0].Run("gpusensor setup --queue all.q; gpusensor doctor")
			wantText(t, c.Master.Run("gpusensor setup "+habit.flags), "Nothing to change")
			wantNoText(t, alice.Run("gpusensor status --cluster"), "no capacity")
			wantNothingLeft(t, c)
			c.Master.Run("gpusensor uninstall --all")
			wantEqual(t, c.Master.Run(wholeConfiguration), before)
		})
	}
}

func TestMixtureOfHabits(t *testing.T) {
	t.Parallel()
	complexes := addComplexes("ngpus ngpus DOUBLE <= YES YES 0 0",
		"gpu_t4 gpu_t4 INT <= YES JOB 0 0", "gpu_old gpu_old INT <= YES JOB 0 0")
	c, before := mixedSiteCell(t, 3, complexes+
		setValues("node01", "ngpus=4,gpu_t4=2")+setValues("node02", "ngpus=4,gpu_old=4")+
		addQueue("gpu.q", "slots 4", "hostlist node03")+`
		qconf -rattr queue hostlist 'node01 node02' all.q
		printf '{\nname share\nenabled TRUE\nlimit users {*} to ngpus=6\n}\n' >quota; qconf -Arqs quota`)
	alice := c.Master.As("alice")
	wantFailure(t, c.Master, "gpusensor setup --queue all.q", 1,
		"is in the quotas share", "could be counting the same cards; nothing was changed",
		"gpusensor setup --count gpu_t4,ngpus --queue all.q   # jobs that request only gpu_old then get no card")
	wantFailure(t, c.Master, "gpusensor setup --count gpu", 1, "would be a second count")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)

	c.Master.Run("gpusensor setup --count gpu_t4,ngpus --hosts node01,node02 --queue all.q")
	wantFailure(t, c.Master, "gpusensor setup --queue gpu.q", 1, "gpusensor setup --count slots --queue gpu.q ")
	c.Master.Run("gpusensor setup --count slots --queue gpu.q")
	wantEqual(t, cardsOf(alice, "-l ngpus=2,gpu_t4=2"), "2,3")
	wantEqual(t, cardsOf(alice, "-pe smp 2 -l ngpus=0.5,h=node02"), "0")
	slots, given := hold(alice, "-q gpu.q -pe smp 3")
	wantText(t, given, "host=0,1,2")
	wantText(t, squeezed(t, alice.Run("gpusensor status --cluster")), "node03 NVIDIA_H100_80GB_HBM3 80G 1 3 0")
	c.Master.Run("gpusensor doctor")

	ignored := submit(alice, "-h -l gpu_old=1 probe")
	awaitFinding(t, c.Master, "jobs ask for -l gpu_old but request no count, and get no card: "+ignored)
	finish(alice, slots)
	c.Master.Run("qdel " + ignored + "; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestCommonDirectoryThatIsNotShared(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 2, addComplexes("gpus gpus INT <= YES JOB 0 0")+setValues("node01 node02", "gpus=4"))
	c.Nodes[1].Run("cp -a $SGE_ROOT/default/common own; mount --bind own $SGE_ROOT/default/common")
	const path = "/root/default/common/gpusensor.site"
	wantFailure(t, c.Master, "gpusensor setup --queue all.q --parallel --wait 15s", 1,
		"has not reached node02", path+" to the same place on node02")
	wantText(t, c.Master.Run("qconf -sq all.q@node01"), "gpusensor")
	wantNoText(t, c.Master.Run("qconf -sq all.q@node02; qconf -sconf | grep shepherd_cmd"), "gpusensor")
	awaitFinding(t, c.Master, "the site file is missing or different on node02")

	c.Master.Run("cp $CELL" + path + " own; gpusensor setup --queue all.q")
	wantNoText(t, c.Master.Run("SGE_SINGLE_LINE=1 qconf -sq all.q | grep log"), "[")
	alice := c.Master.As("alice")
	wantEqual(t, cardsOf(alice, "-l gpus=2,h=node02"), "0,1")

	// The host goes on by the last good file, and says what is wrong.
	for _, damage := range []string{"echo '{' >own/gpusensor.site", "rm own/gpusensor.site"} {
		c.Master.Run(damage)
		awaitFinding(t, c.Master, "gpusensor.site")
		wantText(t, runJob(alice, "-l h=node02 probe"), noGPUs)
		wantEqual(t, cardsOf(alice, "-l gpus=1,h=node02"), "0")
	}
}

func TestUninstallChecksFirstAndKeepsWhatItIsNotSureOf(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 1,
		addComplexes("cuda.0.totalGlobalMem c0m INT <= YES NO 0 5", "cuda.0.major cuda.0.major INT <= YES NO 0 0"))
	c.Master.Run(`gpusensor setup --force --queue all.q
		printf '{\nname fair\nenabled TRUE\nlimit users {*} to gpu=2\n}\n' >quota; qconf -Arqs quota
		qconf -mattr queue load_thresholds cuda.unusable=1 all.q`)
	setUp := c.Master.Run(wholeConfiguration)
	wantFailure(t, c.Master, "gpusensor uninstall --all", 1,
		"nothing was changed", "the quota fair names gpu", "the queue all.q names cuda.unusable", "qconf -mrqs fair")
	wantEqual(t, c.Master.Run(wholeConfiguration), setUp)
	c.Master.Run(`qconf -drqs fair
		qconf -dattr queue load_thresholds cuda.unusable=1 all.q
		gpusensor uninstall --all`)
	wantEqual(t, c.Master.Run(wholeConfiguration), before)

	// As the first release leaves a cluster.
	c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0") + `
		gpusensor setup --queue all.q
		rm $SGE_ROOT/default/common/gpusensor.{record,site}`)
	wantText(t, c.Master.Run("gpusensor uninstall --all"),
		"no record of whether setup added cuda.0.totalGlobalMem, gpu, so that stays")
	wantText(t, c.Master.Run("qconf -se node01"), "gpu=4")
	wantNoText(t, strings.TrimSuffix(c.Master.Run(wholeConfiguration), "gpusensor.record"), "gpusensor", "cuda.model")
	wantText(t, c.Master.Run("gpusensor uninstall --all"), "so that stays", "Nothing to change")
	c.Master.Run("gpusensor uninstall --all --force")
	wantNoText(t, c.Master.Run(wholeConfiguration), "gpusensor", "gpu=4", "\ngpu ")

	// Where nothing shows that setup ever ran, the count is the site's.
	output := c.Master.Run(addComplexes("gpu gpu INT <= YES JOB 0 0") + "gpusensor uninstall --all --force")
	wantText(t, output, "Nothing to change")
}

func TestOneSetUpForOneHostAndTwo(t *testing.T) {
	t.Parallel()
	c, before := siteCell(t, 2, addEnvironment("eight", "8")+"qconf -aattr queue pe_list eight all.q")
	alice := c.Master.As("alice")
	c.Write("tasks", "for host in $(cut -d ' ' -f 1 $PE_HOSTFILE); do qrsh -inherit -cwd $host $PWD/probe; done")
	const all = "visible=0,1,2,3 host=0,1,2,3 open=0123ctl"
	c.Master.Run("gpusensor setup")
	if !c.OCS {
		wantText(t, runJob(alice, "-pe eight 16 -masterq all.q@node01 -l gpu=4 tasks"),
			"is given GPUs only on node01, and none on node02, since gpu is charged once", noGPUs)
		writePolicy(t, c, "version: 1\npolicy: {gpus_per: host}")
		c.Master.Run("gpusensor setup --policy")
		wantFailure(t, alice, "qsub -pe mpi 4 -l gpu=1 probe", 1,
			"mpi does not fix the slots on each host", "-pe eight")
	}
	wantEqual(t, runJob(alice, "-pe smp 8 -l gpu=1 probe"), "visible=0 host=0 open=3ctl")
	wantEqual(t, runJob(alice, "-pe eight 16 -l gpu=4 tasks"), all+"\n"+all)
	if !c.OCS { // a job that passes the policy twice is divided once
		wantEqual(t, cardsOf(alice, "-jsv $CELL/bin/gpusensor-jsv -pe smp 2 -l gpu=4"), "0,1,2,3")
	}
	c.Master.Run("gpusensor doctor; gpusensor uninstall --all")
	wantEqual(t, c.Master.Run(wholeConfiguration), before)
}

func TestQstatsDefaultOptionsChangeNoAnswer(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "--policy=false", 4, 4)
	alice := c.Master.As("alice")
	c.Master.Run(addComplexes("gpu gpu INT <= YES YES 0 0"))
	hold(alice, "-pe mpi 4 -l gpu=1")
	array := submit(c.Master.As("bob"), "-t 1-9:2 -tc 2 -l gpu=1 holder")
	alice.Await("[ $(grep -c visible out." + array + ") = 2 ]")
	submit(alice, "-h -l gpu=9 probe")
	submit(alice, "-h probe")
	const answers = "gpusensor status --cluster --json; gpusensor doctor || true"
	want := alice.Run(answers)
	wantText(t, want, `"in_use": 6`, `"waiting_jobs": 2`, "that no host has: 3")
	for _, options := range []string{
		"-u alice -s r", "-f", "-q nothing.q", "-pe smp -l h=node02", "-g c", "-U bob -ne -F", "-j 1", "-t -ext",
	} {
		if got := alice.Run("echo '" + options + "' >~/.sge_qstat; " + answers); got != want {
			t.Errorf("with %s:\n%s\nwithout:\n%s", options, got, want)
		}
	}
}
