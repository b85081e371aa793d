package known

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/submit/policy"
)

// MayMissShares reports whether a job names a share and queues, of which none may have one.
func MayMissShares(job *policy.Job) bool {
	return job.Global.Queues != "" && strings.Contains(job.Global.Resources, site.ShareCount.Name)
}

// QueuesWithShares returns the -q of a job for a share, with the queues of the shared cards on the hosts of those
// that it names. A shared card is in the copy of only one queue, which users need not know. A list that has such
// a copy, or that excludes some queue, is the user's choice.
func QueuesWithShares(c *model.Cluster, job *policy.Job) string {
	list := job.Global.Queues
	if Request(c, Submission(c, job)).Master.Amounts[site.ShareCount.Name] == 0 || strings.Contains(list, "!") {
		return list
	}
	items := strings.Split(list, ",")
	for i, item := range items {
		copies := sharesBeside(c, item)
		if slices.ContainsFunc(copies, func(queue string) bool { return syntax.MatchQueue(item, queue) }) {
			return list
		}
		// Grid Engine rejects a list with an item that matches nothing, so the copies go into the same item.
		queues, _, _ := strings.Cut(item, "@")
		items[i] = strings.Join(append([]string{queues}, copies...), "|") + item[len(queues):]
	}
	return strings.Join(items, ",")
}

// sharesBeside returns the queues of the shared cards on the hosts of the queues that an item of -q stands for.
func sharesBeside(c *model.Cluster, item string) (queues []string) {
	isNamed := func(i qstat.QueueInstance) bool { return syntax.MatchQueue(item, i.Queue) }
	for _, host := range c.Supplies {
		for _, card := range host.Layout.Shares {
			if !slices.Contains(queues, card.Queue) && slices.ContainsFunc(host.Instances, isNamed) {
				queues = append(queues, card.Queue)
			}
		}
	}
	return queues
}
