package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"gpusensor/internal/testing/testdriver"
)

func TestPolicyGivesSlotsAndMemoryForEachGPU(t *testing.T) {
	t.Parallel()
	for _, consumable := range []string{"JOB", "YES"} {
		t.Run(consumable, func(t *testing.T) {
			t.Parallel()
			c := policyCell(t, "policy-memory-cap.yaml", "", "")
			alice := c.Master.As("alice")
			const policy = "version: 1\npolicy: {memory_complex: h_vmem, queues: {all.q: {max_slots: 6}}, " +
				"defaults: {memory_per_gpu: 6G, slots_per_gpu: 3, parallel_environment: %s}}"
			c.Master.Run(addComplexes("gpu gpu INT <= YES "+consumable+" 0 0", "licence lic INT <= YES YES 0 0") +
				"qconf -aattr exechost complex_values gpu=4 node01")
			writePolicy(t, c, fmt.Sprintf(policy, "mpi"))
			wantFailure(t, c.Master, "gpusensor setup --policy --queue all.q", 1, "must be on one host")
			writePolicy(t, c, fmt.Sprintf(policy, "smp"))
			wantFailure(t, c.Master, `qconf -dattr queue pe_list smp all.q
				gpusensor setup --policy --queue all.q`, 1,
				"qconf -aattr queue pe_list smp all.q")
			c.Master.Run("qconf -aattr queue pe_list smp all.q; gpusensor setup --policy --queue all.q")

			for options, want := range map[string]string{
				"-l gpu=1":           "3 slots, 1 GPUs, 6G",
				"-l gpu=1,h_vmem=3G": "3 slots, 1 GPUs, 3G",
				"-l gpu=4":           "6 slots, 4 GPUs, 24G",
				"-jsv $CELL/bin/gpusensor-jsv -l gpu=2,h_vmem=6G": "6 slots, 2 GPUs, 6G",
			} {
				wantEqual(t, alice.Run("timeout -s KILL 120 qrsh -now n "+options+
					` 'echo $NSLOTS slots, $(echo $SGE_GPU | tr , " " | wc -w) GPUs, $(($(ulimit -v) >> 20))G'`), want)
			}
			wantNoText(t, accepted(alice, "-l gpu=1,lic=1"), "smp")
			wantNoText(t, accepted(alice, ""), "smp")
			limits := alice.Run("gpusensor limits")
			wantText(t, limits, "Defaults for each whole GPU: 3 slots of -pe smp and 6G of memory")
			wantFailure(t, c.Master, `qconf -mattr queue slots 5 all.q
				gpusensor doctor`, 1, "-l gpu=2 finds no room: node01 has 5 of the 6 slots")
		})
	}
}

func TestPolicyRoutesPartsOfCardsAndCopiesOfQueues(t *testing.T) {
	t.Parallel()
	c, _ := siteCell(t, 1, addQueue("cpu.q")+addQueue("gpu.q")+
		`printf 'group_name @gpus\nhostlist node01\n' >group
		qconf -Ahgrp group`)
	node, alice := c.Nodes[0], c.Master.As("alice")
	fit(node, testdriver.H100, testdriver.H100, testdriver.H100, testdriver.H100, testdriver.T4)
	node.GPUs.Partition(1, "1g.10gb", "1g.10gb+me")
	node.EnableMIG()
	writePolicy(t, c, "version: 1\npolicy: {queues: {cpu.q: {gpus: forbidden}, gpu.q: {gpus: required, max_slots: 2}}}")
	c.Master.Run("gpusensor setup --policy --queue gpu.q,cpu.q,all.q --by-model --share node01:2")
	for options, queue := range map[string]string{
		"":                        "cpu.q",
		"-l mig.1g.10gb_me=1":     "gpu.",
		"-l gpu_mem=10G":          "gpu.share2.q",
		"-l gpu=1,cuda.model=*T4": "gpu.t4.q",
		"-q gpu.q -l gpu_mem=10G": "gpu.share2.q",
		"-q gpu.q@node01 -l gpu=1,cuda.model=*T4": "gpu.t4.q",
		"-q gpu.q@@gpus -l gpu_mem=10G":           "gpu.share2.q",
		"-l qname=gpu.q,gpu_mem=10G":              "gpu.share2.q",
	} {
		wantText(t, alice.Run("set -f; timeout -s KILL 60 qrsh -now n "+options+" 'echo $QUEUE'"), queue)
	}
	for options, refusal := range map[string]string{
		"-q cpu.q -l mig.1g.10gb=1":      "cpu.q allows no GPUs",
		"-q gpu.t4.q -pe smp 3 -l gpu=1": "gpu.q allows at most 2 slots",
		"-q gpu.share2.q -l gpu_mem=0":   "only for jobs that use a GPU",
		"-l gpu_mem=81G":                 "Use -l gpu_mem=81090M",
		"-l mig.1g.10gb=2":               "Use -l mig.1g.10gb=1",
	} {
		wantFailure(t, alice, "qsub "+options+" -b y true", 1, refusal)
	}
	wantText(t, alice.Run("gpusensor limits"),
		"The limits of gpu.q are also those of gpu.share2.q, gpu.t4.q",
		"-l mig.1g.10gb=1", "-l gpu_mem=SIZE, up to 81090M", "No GPU quota applies")
}

const gpuQuotas = `{
name gpus
enabled true
limit name staff users bob to gpu=4
limit name each users {*} to gpu=2,slots=9
limit name hidden users * to gpu=1
}
{
name lab
enabled true
limit users @lab queues all.q to gpu=3
}
{
name off
enabled false
limit to gpu=0
}
`

func TestLimitsShowsQuotas(t *testing.T) {
	t.Parallel()
	c := policyCell(t, "policy-memory-cap.yaml", "", "")
	writePolicy(t, c, "version: 1\n")
	alice, submitHost := c.Master.As("alice"), c.Nodes[0].As("alice")
	c.Master.Run("gpusensor setup --queue all.q")
	wantText(t, alice.Run("gpusensor limits"), "no submit policy", "No GPU quota applies")

	c.Master.Run(`qconf -au alice lab
		qconf -Arqs ` + c.Write("quotas", gpuQuotas) + `
		qconf -as node01 || true
		qconf -dh node01 || true`)
	quotas := func(output string) string {
		var limits struct {
			Quotas []struct {
				Rule, Filter string
				Used, Limit  float64
			}
		}
		must(t, json.Unmarshal([]byte(output), &limits))
		return fmt.Sprint(limits.Quotas)
	}
	wantEqual(t, quotas(alice.Run("gpusensor limits --json")),
		"[{gpus/each users alice 0 2} {lab/1 users @lab queues all.q 0 3}]")
	wantEqual(t, quotas(alice.Run("gpusensor limits --json --user bob")), "[{gpus/staff users bob 0 4}]")
	if !c.OCS { // which lets a submit host read the rules
		wantText(t, submitHost.Run("gpusensor limits"), "only while a job counts against it")
	}

	alice.Run("qsub -l gpu=1 -o /dev/null -j y -b y sleep 600")
	alice.Await("qstat -s r | grep -q sleep")
	const inUse = "[{gpus/each users alice 1 2} {lab/1 users @lab queues all.q 1 3}]"
	wantEqual(t, quotas(alice.Run("gpusensor limits --json")), inUse)
	wantEqual(t, quotas(submitHost.Run("gpusensor limits --json")), inUse)
	wantText(t, submitHost.Run("gpusensor limits | tr -s ' '"), "gpus/each gpu 1 2 users alice")
	if !c.OCS { // whose qquota fails on any such file
		wantEqual(t, quotas(alice.Run("echo '-q other.q' >~/.sge_qquota; gpusensor limits --json")), inUse)
	}

	// qquota lists the last rule for bob too, once another user's job counts against it.
	c.Master.Run(`printf '{\nname rest\nenabled true\nlimit users bob to gpu=8\nlimit users * to gpu=2\n}\n' >quota
		qconf -Arqs quota`)
	wantEqual(t, quotas(c.Master.As("bob").Run("gpusensor limits --json")),
		"[{gpus/staff users bob 0 4} {rest/1 users bob 0 8}]")
	if !c.OCS {
		onNode := c.Nodes[0].As("bob").Run("gpusensor limits")
		wantText(t, onNode, "An earlier rule of the same set may apply in place of rest/2.")
	}
	wantFailure(t, alice, "SGE_QMASTER_PORT=6446 gpusensor limits", 1, "the quotas cannot be read")
}
