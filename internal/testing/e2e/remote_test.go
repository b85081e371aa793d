package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/admin/status"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// drainsOn returns the drain of each of a host's cards, as status shows it on the head node.
func drainsOn(t *testing.T, c *testcell.Cell, host string) (drains []*attribute.Drain) {
	var shown status.Cards
	must(t, json.Unmarshal([]byte(c.Master.Run("gpusensor status --cluster --cards --json")), &shown))
	for _, card := range shown.Cards {
		if card.Host == host {
			drains = append(drains, card.Drain)
		}
	}
	return drains
}

func TestDrainFromTheHeadNode(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4, 1)
	node, manager, alice := c.Nodes[0], c.Master.As("bob"), c.Master.As("alice")
	c.Master.Run(`qconf -am bob -dh node01
		printf 'group_name @gpu\nhostlist node01 node02\n' >group
		qconf -Ahgrp group`)
	wantFailure(t, alice, "gpusensor drain node01:0", 1, "only a Grid Engine manager")
	wantFailure(t, alice, "gpusensor resume @gpu", 1, "only a Grid Engine manager")
	wantFailure(t, manager, "gpusensor drain @gpu:2", 1, "there is no GPU 2: node02 has 1 GPU")
	wantFailure(t, manager, "gpusensor drain node09", 1, "names no execution host")
	wantFailure(t, manager, "gpusensor drain GPU-none", 1, "no host reports GPU-none")
	wantFailure(t, manager, "gpusensor drain 2", 1, "node07:2")
	wantFailure(t, manager, "gpusensor drain node01:x", 2, "numbers or UUIDs")
	wantNoText(t, c.Master.Run("qconf -se node01"), "v1/drain")

	// Commands at the same time all hold, and at once.
	const reason = "fan, \"loud\" 'a=b'\nLüfter: 100% [x]/<y>\\"
	c.Write("reason", reason)
	manager.Run(`gpusensor drain node01:0,1 --reason "$(cat reason)" &
		gpusensor drain ` + testdriver.UUID(2) + `
		wait $!`)
	drains := drainsOn(t, c, "node01")
	wantEqual(t, drains[1].By+drains[1].Reason, "bob"+reason)
	wantEqual(t, time.Since(drains[2].Since).Abs() < time.Minute, true)
	wantEqual(t, runJob(alice, "-l gpu=1,h=node01 probe"), "visible=0 host=3 open=0ctl")
	awaitUsable(c, 1)
	wantEqual(t, *drainsOn(t, c, "node01")[1], *drains[1])
	wantText(t, node.Run("gpusensor status"), "GPU 2: drained by bob on 20")
	c.Master.Run("gpusensor setup --check; gpusensor doctor")

	// Either resume ends either drain.
	node.Run("gpusensor resume 0; gpusensor drain 3 --reason dust")
	logXID(node, 1, 79)
	awaitValue(c, "cuda.healthy=3")
	wantText(t, alice.Run("gpusensor status --cluster --cards"), "node01 GPU 3: drained by root on 20", "drained: dust")
	manager.Run("gpusensor resume node01:1,3")
	awaitUsable(c, 3)
	manager.Run("gpusensor drain @gpu")
	wantEqual(t, drainsOn(t, c, "node02")[0].By, "bob")
	node.Run("gpusensor resume 0")
	awaitUsable(c, 1)
	manager.Run("gpusensor resume @gpu")
	awaitUsable(c, 4)
	testcell.Eventually(t, "node02 has resumed too", func() bool { return drainsOn(t, c, "node02")[0] == nil })

	c.Master.Run("gpusensor uninstall")
	wantNoText(t, c.Master.Run("qconf -se node01 -se node02"), "v1/drain", "v1/resume")
	c.Master.Run("gpusensor uninstall --all")
	wantNoText(t, c.Master.Run("qconf -sc"), "cuda.")
}

func TestDrainOfAHostThatIsDown(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	c.Master.Run("qconf -ke node01")
	c.Master.Await("! qconf -se node01 | grep -q cuda.count")
	crash(node)
	c.Master.Run("gpusensor drain node01:0 node01:" + testdriver.UUID(1) + "," + testdriver.UUID(2) + " --reason fan")
	wantText(t, alice.Run("gpusensor status --cluster --cards"), "node01: GPU 0 was drained by root on 20")
	testdriver.SetText(node.GPUs.Cards[2].UUID[:], testdriver.UUID(9))
	// Without a sensor, only the first job's prolog can learn of it.
	c.Master.Run(editGlobal("load_sensor", "none"))
	job := submit(alice, "-l gpu=2 probe")
	node.StartExecd()
	wantText(t, finish(alice, job), "host=2,3 ")
}

func TestDoctorGivesAHostsOwnFindings(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	node := c.Nodes[0]
	starter := c.Write("starter", "#!/bin/sh\nsystemd-run --scope --property=devices \"$@\"\n")
	c.Master.Run("qconf -mattr queue starter_method " + starter + " all.q")
	equip(c, "", []int{8})
	testdriver.SetText(node.GPUs.Driver[:], "570.86.15")
	for card := range 7 {
		node.GPUs.Cards[card].UncorrectedECC = 1
	}
	node.Configure("version: 1\njobs: {confine: maybe}\n")
	node.Run(`chmod o+w /etc/gpusensor/config.yaml; gpusensor drain 7 --reason 'a, "b"'`)

	// ofNode lists the findings of those sections, without the name of the host.
	ofNode := func(host *testcell.Host, sections ...string) (lines []string) {
		for _, f := range findingsOn(t, host) {
			if slices.Contains(sections, f.Section) {
				message := strings.TrimPrefix(f.Message, "node01: ")
				lines = append(lines, fmt.Sprintln(f.Name, f.Severity, message, f.Remedy))
			}
		}
		return slices.Sorted(slices.Values(lines))
	}
	var own, told []string
	defer func() { wantEqual(t, strings.Join(told, ""), strings.Join(own, "")) }()
	testcell.Eventually(t, "the head node tells what the host does", func() bool {
		own, told = ofNode(node, "configuration", "this host's GPUs", "confinement", "files"),
			ofNode(c.Master, "other hosts")
		return slices.Equal(own, told)
	})
	wantText(t, strings.Join(told, ""), "GPU 6 is out of service", "gpusensor resume 6", `a, "b"`,
		"configuration-broken", "file-writable", "script-moves-jobs")
	onHeadNode, _ := c.Master.Try("gpusensor doctor")
	wantNoText(t, onHeadNode, "run gpusensor")

	c.Master.Run("qconf -mattr queue starter_method NONE all.q; gpusensor resume node01")
	node.Run("chmod o-w /etc/gpusensor/config.yaml")
	node.Configure("version: 1\n")
	node.GPUs.Fill(8, testdriver.H100)
	c.Master.Await("gpusensor doctor")
}
