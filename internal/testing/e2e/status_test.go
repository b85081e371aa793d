package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// plainUser makes the node a host that is only a submit host, and returns bob on it.
func plainUser(c *testcell.Cell, node *testcell.Host) *testcell.Host {
	c.Master.Run("qconf -dh " + node.Name)
	return node.As("bob")
}

// awaitTable waits until the squeezed output of the command matches all the expressions, and returns it.
func awaitTable(t *testing.T, host *testcell.Host, command string, expressions ...string) (table string) {
	t.Helper()
	matched := false
	defer func() {
		if !matched {
			t.Log(table)
		}
	}()
	testcell.Eventually(t, fmt.Sprintf("%s shows %q", command, expressions), func() bool {
		table, matched = squeezed(t, host.Run(command))+"\n", true
		for _, expression := range expressions {
			matched = matched && regexp.MustCompile("(?m)"+expression).MatchString(table)
		}
		return matched
	})
	return table
}

func TestStatusSaysWhoIsWastingCards(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4, 10, 0)
	node, cards, alice, bob := c.Nodes[0], &c.Nodes[0].GPUs.Cards, c.Master.As("alice"), plainUser(c, c.Nodes[2])
	const all, h100 = "gpusensor status --cluster --cards", "NVIDIA_H100_80GB_HBM3"
	cards[0].Utilization, cards[0].Used = 93, 40<<30
	job, _ := hold(alice, "-l gpu=2,h=node01")
	cards[3].UncorrectedECC = 3
	node.Run(`gpusensor drain 2 --reason $'fan, see <ticket> & "mail" \e[31m of the 12th to the vendor'`)
	table := awaitTable(t, bob, all,
		`^node01 0 `+h100[:12]+`\S* 40.0/79G 93% `+job+`.1 alice -$`, `^node01 1 .* 0% `+job+`.1 alice ([4-9]|\d\d)s$`,
		`^node01 GPU 2: drained: fan, see <ticket> & "mail" \?\[31m of the 12th to the vendor$`,
		`node01.* 3 uncorrected ECC errors$`,
		`^node02 9 .* - - -$`, `^`+h100+` 2 10 2 2 0$`)
	wantNoText(t, table, "node03", "\x1b")

	// The idle time outlasts the sensor, and ends with the first sign of work.
	idleSeconds := func() int {
		var view status.Cards
		must(t, json.Unmarshal([]byte(bob.Run("gpusensor status --cluster --idle 2s --json")), &view))
		got := fmt.Sprintln(len(view.Cards), view.Cards[0].Host, view.Cards[0].Index, view.Cards[0].Holder.User)
		wantEqual(t, got, "1 node01 1 alice\n")
		return *view.Cards[0].IdleSeconds
	}
	before := idleSeconds()
	node.Run("cd $CELL/bin; cp gpusensor new; mv new gpusensor")
	testcell.Eventually(t, "a longer idle time", func() bool {
		now := idleSeconds()
		if now < before {
			t.Fatalf("the idle time fell from %d s to %d s", before, now)
		}
		return now > before+4
	})
	awaitTable(t, node.As("bob"), "gpusensor status", `^GPU 1: held but idle for \d+s$`)
	wantText(t, bob.Run("gpusensor status --cluster --idle 1d2h"), "No card is known to have been held idle for 1d02h.")
	cards[1].Utilization = 5
	awaitTable(t, bob, "gpusensor status --cluster --idle 0s", "^No card")
	finish(alice, job)
	node.Run("gpusensor resume 2")
	awaitTable(t, bob, all, `^node01 0 .* 93% - - -$`, `^node01 2 .* 0% - - -$`)

	for _, word := range []string{"1", "-1h", "d", "99999d", "''"} {
		wantFailure(t, bob, "gpusensor status --cluster --idle="+word, 2, "such as 30m, 1h or 2d")
	}
	wantFailure(t, bob, "gpusensor status --cards", 2, "need --cluster")

	hold(alice, "-l gpu=1,h=node01")
	node.Configure("version: 1\nsensor: {live: false}\n")
	awaitTable(t, bob, all, `^node01: no cards, since the sensor has "live: false"$`)
}

func TestModelThatStatusShowsCanBeRequested(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	c.Nodes[1].GPUs.Fill(1, testdriver.Model{
		Name:  "NVIDIA RTX PRO 6000 Blackwell (Max-Q) Workstation Edition, with a very long name",
		Major: 12, MiB: 97887,
	})
	equip(c, "", []int{1})
	alice := c.Master.As("alice")
	for _, node := range c.Nodes {
		for _, command := range []string{
			"gpusensor status | awk '$1 == 0 { print $2 }'",
			"gpusensor status --cluster | awk '$1 == \"" + node.Name + "\" { print $2 }'",
			"gpusensor status --cluster --cards | awk '$1 == \"" + node.Name + "\" { print $3 }'",
		} {
			job := submit(alice, "-w e -b y -l 'gpu=1,cuda.model="+node.As("alice").Run(command)+"' hostname")
			wantEqual(t, finish(alice, job), node.Name)
		}
	}
}

func TestStatusKnowsAJobByItsCgroup(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 3, 3)
	useCgroupV2(c.Nodes[1])
	c.Write("looker", "$CELL/bin/gpusensor status >inside.$JOB_ID 2>&1; . ./holder")
	for _, node := range c.Nodes {
		job := submit(c.Master.As("alice"), "-V -l gpu=1,h="+node.Name+" looker")
		node.Await("grep -q visible out." + job)
		// This process has neither the shepherd for an ancestor nor the job's group, as in a container.
		pid, _ := strconv.Atoi(node.Run(`sleep 999 &>/dev/null &
			echo $! >$(find /sys/fs/cgroup -path "*/$(basename $CELL)/*" -name gpusensor.` + node.Name + "." + job + `.1)/cgroup.procs
			echo $!`))
		node.GPUs.Cards[2].SetProcess(pid, 1<<30)
		var host status.Host
		must(t, json.Unmarshal([]byte(node.As("bob").Run("gpusensor status --json")), &host))
		wantEqual(t, fmt.Sprint(host.GPUs[2].Processes[0].Job), job+".1")
		wantNoText(t, node.As("bob").Run("gpusensor status"), "stray")
		table := awaitTable(t, node, "cat inside."+job, `^2 NVIDIA.* `+job+`.1 alice`, "sees only its own GPUs")
		wantNoText(t, table, "\n0 ", "no longer lists")
	}
}

// suggestedQuota returns the command that doctor gives against stranded cards.
func suggestedQuota(t *testing.T, c *testcell.Cell, parts ...string) string {
	t.Helper()
	report := c.Master.Run("gpusensor doctor")
	wantText(t, report, parts...)
	_, command, _ := strings.Cut(report, "keep room for them\n       to change that: ")
	command, _, _ = strings.Cut(command, "\n")
	return command
}

func TestDoctorsQuotaFreesStrandedCards(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 3)
	c.Master.Run(addQueue("h100.q", "hostlist node01 node02", "seq_no 1") +
		addComplexes("ram_free ram MEMORY <= YES YES 0 0") +
		`qconf -mattr exechost complex_values slots=8 node01
		qconf -mattr exechost complex_values ram_free=16G node02`)
	equip(c, "--queue all.q,h100.q", []int{2, 2})
	alice, bob := c.Master.As("alice"), plainUser(c, c.Nodes[2])
	const cluster = "gpusensor status --cluster"
	awaitTable(t, bob, cluster, `^NVIDIA\S+ 2 4 0 0 0$`)

	fill := func() {
		submit(alice, "-t 1-8 -q all.q@node01 holder")
		submit(alice, "-t 1-4 -q all.q@node02 -l ram=4G holder")
	}
	fill()
	awaitTable(t, bob, cluster,
		`^node01 .* 2 0 0 stranded: no slots left$`,
		`^node02 .* stranded: no ram_free left$`,
		`^NVIDIA\S+ 2 4 0 0 4$`)
	quota := suggestedQuota(t, c, "stranded on node01, node02",
		"queues all.q hosts {node01} to slots=6", "queues all.q hosts {node02} to ram_free=8192M")
	c.Master.Run(quota)
	wantEqual(t, suggestedQuota(t, c, "has not kept room on node01, node02"), "")

	c.Master.Run("qdel -u alice; while qstat -u alice | grep -q .; do sleep 0.2; done")
	fill()
	alice.Await("[ $(qstat -s r | grep -c holder) = 8 ]")
	awaitTable(t, bob, cluster, `^NVIDIA\S+ 2 4 0 0 0$`)
	hold(bob, "-q h100.q@node01 -pe smp 2 -l gpu=1")
	hold(bob, "-q h100.q@node02 -l ram=4G,gpu=2")
	awaitTable(t, bob, cluster, `^NVIDIA\S+ 2 1 3 0 1$`)
}

func TestStrandedCardsInASingleQueue(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 2, 2)
	alice := c.Master.As("alice")
	hold(alice, "-pe smp 16 -l h=node01")
	hold(alice, "-pe smp 16 -l h=node02,gpu=1")
	awaitTable(t, alice, "gpusensor status --cluster", `^NVIDIA\S+ 2 3 1 0 3$`)
	quota := suggestedQuota(t, c, "so node01 first need a queue",
		"hosts {node01} to slots=8", "on node02 the GPU jobs themselves")
	c.Master.Run(quota)
}

func TestRoomInAQueueWithoutCardsIsNoRoom(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Master.Run(addQueue("gpu.q", "slots 2"))
	equip(c, "--count gpu --queue all.q,gpu.q", []int{2})
	alice := c.Master.As("alice")
	hold(alice, "-q gpu.q -pe smp 2")
	awaitTable(t, alice, "gpusensor status --cluster", `^NVIDIA\S+ 1 2 0 0 0$`)
	c.Master.Run("qconf -mattr queue complex_values gpu=0 all.q")
	awaitTable(t, alice, "gpusensor status --cluster", `^NVIDIA\S+ 1 2 0 0 2$`)
	report, _ := c.Master.Try("gpusensor doctor")
	wantText(t, report, "jobs without cards run in the GPU queues of node01")
}

func TestStatusShowsInstancesSharesAndModels(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 4)
	mig, mixed, shared := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	mig.GPUs.Fill(2, testdriver.A100)
	mig.GPUs.Partition(1, "1g.10gb", "1g.10gb", "3g.40gb")
	mig.EnableMIG()
	fit(mixed, testdriver.H100, testdriver.H100, testdriver.T4, testdriver.T4)
	shared.GPUs.Fill(2, testdriver.L40S)
	equip(c, "--by-model --share node03:1", nil)
	c.Write("sharer", sharerScript)
	alice, bob := c.Master.As("alice"), plainUser(c, c.Nodes[3])

	onInstance, _ := hold(alice, "-l mig.1g.10gb=1")
	onT4, _ := hold(alice, "-l gpu=1,cuda.model=Tesla_T4")
	idle, _ := hold(bob, "-l gpu_mem=4G")
	busy := submit(alice, "-l gpu_mem=10G sharer")
	shared.GPUs.Cards[1].Utilization = 50
	shared.Await("[ -s pid." + busy + " ]")
	pid, _ := strconv.Atoi(shared.Run("cat pid." + busy))
	shared.GPUs.Cards[1].SetProcess(pid, 3<<30)
	mixed.Run("gpusensor drain 0 --reason fan")

	awaitTable(t, bob, "gpusensor status --cluster",
		`^node01 NVIDIA_A100\S+ 80G 1 0 0$`, `^node01 mig.1g.10gb 9.75G 1 1 0$`, `^node01 mig.3g.40gb 39.75G 1 0 0$`,
		`^node02 NVIDIA_H100\S+ 80G 1 0 1$`, `^node02 Tesla_T4 16G 1 1 0$`,
		`^node03 NVIDIA_L40S 48G 1 0 0$`, `^node03 gpu_mem 44.31G 30.31G 14G 0 GPU 1$`, `^gpu_mem 1 30.31G 14G 0 0$`)
	awaitTable(t, bob, "gpusensor status --cluster --cards",
		`^node01 1/1 mig.1g.10gb 0.0/10G `+onInstance+`.1 alice \d+s$`,
		`^node02 \d Tesla_T4 .* `+onT4+`.1 alice \d+s$`,
		`^node02 0 .* drained: fan$`,
		`^node03 1 gpu_mem=4G 0.0/4G `+idle+`.1 bob \d+s$`, `^node03 1 gpu_mem=10G 3.0/10G `+busy+`.1 alice -$`)
	idleOnly := awaitTable(t, bob, "gpusensor status --cluster --idle 1s", "gpu_mem=4G", "1/1 mig")
	wantNoText(t, idleOnly, "gpu_mem=10G", "1/2 mig")

	awaitTable(t, mig.As("bob"), "gpusensor status", `^1/1 mig.1g.10gb 0.0/10G ok `+onInstance+`.1 alice idle$`)
	table := awaitTable(t, shared.As("bob"), "gpusensor status",
		`^1 NVIDIA_L40S .* shared$`, `^1 gpu_mem=10G 3.0/10G ok `+busy+`.1 alice$`)
	wantNoText(t, table, "stray")
	for node, samples := range map[*testcell.Host][]string{
		mig:    {`profile="1g.10gb"} 1`, `user="alice",holds="instance",mig_uuid="` + mig.GPUs.InstanceUUID(1, 0)},
		shared: {`user="alice",holds="share"} 3221225472`, `model="NVIDIA L40S"} 15032385536`},
	} {
		metrics := node.As("bob").Run("gpusensor metrics")
		wantText(t, metrics, samples...)
		unpacked := testcell.Unpacked(t, "prometheus")
		shell(t, []string{"METRICS=" + metrics}, `echo "$METRICS" | `+unpacked+"/usr/bin/promtool check metrics")
	}

	mig.Run("gpusensor drain 1 --reason fan")
	shared.Run("gpusensor drain 1 --reason fan")
	awaitTable(t, bob, "gpusensor status --cluster",
		`^node01 NVIDIA_A100\S+ 80G 1 0 0$`, `^node01 mig.1g.10gb 9.75G 0 1 2$`,
		`^node03 NVIDIA_L40S 48G 1 0 0$`, `^node03 gpu_mem 44.31G 0 14G 44.31G GPU 1$`)
}
