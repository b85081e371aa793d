package known

import (
	"testing"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
)

func TestAJobForAShareReachesItFromAnyQueueOfItsHost(t *testing.T) {
	c := Bare(site.New("gpu").WithCount(site.ShareCount))
	c.Supplies = []qstat.Supply{
		{Instances: []qstat.QueueInstance{{Queue: "all.q"}, {Queue: "short.q"}, {Queue: "all.share3.q"}}},
		{Instances: []qstat.QueueInstance{{Queue: "all.q"}, {Queue: "cpu.q"}}},
	}
	c.Supplies[0].Layout.Shares = []site.SharedCard{{Queue: "all.share3.q"}}
	for _, test := range []struct{ resources, queues, want string }{
		{"gpu_mem=5G", "short.q", "short.q|all.share3.q"},
		{"gpu_mem=5G", "cpu.q,all.q@a", "cpu.q,all.q|all.share3.q@a"},
		{"gpu_mem=5G", "cpu.q", "cpu.q"},
		{"gpu_mem=5G", "short.q,all*", "short.q,all*"},
		{"gpu_mem=5G", "@a", "@a"},
		{"gpu_mem=5G", "!all.share3.q", "!all.share3.q"},
		{"gpu=1,gpu_mem=0", "short.q", "short.q"},
	} {
		job := policy.Job{Global: policy.Scope{Resources: test.resources, Queues: test.queues}}
		if got := QueuesWithShares(c, &job); got != test.want {
			t.Errorf("-l %s -q %s: got %s, want %s", test.resources, test.queues, got, test.want)
		}
	}
}
