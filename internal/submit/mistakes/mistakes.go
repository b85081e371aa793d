// Package mistakes finds the requests for GPUs that cannot do what was meant, and the line that was meant.
// It needs no policy, and lets a job through wherever the cluster's configuration leaves a doubt.
package mistakes

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/fit"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/known"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// Finder remembers what it has found, for as long as it is given the same cluster.
type Finder struct {
	cluster *model.Cluster
	found   map[request]string
}

// request is all of a job that find goes by.
type request struct {
	global, master, slave policy.Scope
	environment           string
	minSlots, maxSlots    int
}

// mostRemembered bounds a Finder's memory.
const mostRemembered = 1024

// Find returns what to tell the job's submitter, or "" if it has no mistake. It takes a [model.Idle]
// cluster, or a [known.Bare] one for the mistakes that show without the hosts.
func (f *Finder) Find(c *model.Cluster, job *policy.Job) string {
	if c != f.cluster || len(f.found) >= mostRemembered {
		f.cluster, f.found = c, map[request]string{}
	}
	key := request{job.Global, job.Master, job.Slave, job.Environment, job.MinSlots, job.MaxSlots}
	message, isKnown := f.found[key]
	if !isKnown {
		message = find(c, job)
		f.found[key] = message
	}
	return message
}

// draft is a job's request for GPUs, as it is being put right.
type draft struct {
	*model.Cluster
	job    qstat.Submission
	faults []string
}

func find(c *model.Cluster, job *policy.Job) string {
	d := draft{Cluster: c, job: known.Submission(c, job).Without(func(item qstat.Item) bool {
		return !c.Site.HasCount(item.Name) && !attribute.IsOurs(item.Name)
	})}
	if len(d.job.Items) == 0 {
		return ""
	}
	if job.Master.Queues+job.Slave.Queues != "" { // which take the place of its -q for some tasks
		d.job.Queues = nil
	}
	for i := range d.job.Items {
		d.respell(&d.job.Items[i])
	}
	d.addMissingGPU()
	d.dropShareBesideCards()
	// Without any card there is nothing more to judge by, as where hosts come and go with the jobs.
	hasCards := slices.ContainsFunc(c.Supplies, hasCapacity)
	if hasCards {
		d.roundUp()
	}
	meant := []string{options(d.job)}
	if hasCards && d.isBeyondTheCards() {
		room := environmentRoom{d.isBarredByEnvironment(), d.mostSlots()}
		lack := "No host" + inQueues(d.job) + " can give " + meant[0] + d.forSlots() + d.inEnvironment(room)
		d.faults = append(d.faults, lack, d.whatThereIs())
		meant = d.nearest(room)
	}
	if d.faults != nil && meant != nil {
		d.faults = append(d.faults, "Use "+strings.Join(meant, " or "))
	}
	return strings.Join(d.faults, ". ")
}

func hasCapacity(host qstat.Supply) bool {
	return slices.ContainsFunc(host.Capacities, func(c site.Capacity) bool { return c.Count > 0 })
}

// isBeyondTheCards is false for a job that could not start even if it asked for no GPU.
func (d *draft) isBeyondTheCards() bool {
	return !d.fits(d.job) && d.fits(d.job.Without(func(qstat.Item) bool { return true }))
}

// fits reports whether an idle cluster could give a job its GPUs.
func (d *draft) fits(job qstat.Submission) bool {
	return !fit.Quick(d.Cluster, job.Without(d.isInDoubt), nil).LacksGPUsForGood()
}

// isInDoubt reports whether an item is about a value that can change, or that some host with GPUs does not tell.
func (d *draft) isInDoubt(item qstat.Item) bool {
	if d.Site.HasCount(item.Name) {
		return false
	}
	if !describesCards(item) || item.Name == attribute.CUDAVersion.Name {
		return true
	}
	return slices.ContainsFunc(d.Supplies, func(host qstat.Supply) bool {
		tells := func(i qstat.QueueInstance) bool { return i.Values[item.Name].Text != "" }
		return hasCapacity(host) && host.Values[item.Name].Text == "" && !slices.ContainsFunc(host.Instances, tells)
	})
}

// describesCards reports whether an item says which kind of GPU a job needs.
func describesCards(item qstat.Item) bool {
	return slices.Contains([]string{
		attribute.Model.Name, attribute.Memory.Name, attribute.Capability.Name, attribute.CUDAVersion.Name,
	}, item.Name)
}

// options spells a job's items as they are typed into a shell.
func options(job qstat.Submission) string {
	var all []string
	for scope, option := range [...]string{
		site.AllTasks: "-l ", site.MasterTask: "-scope master -l ", site.SlaveTasks: "-scope slave -l ",
	} {
		var items []string
		for _, item := range job.Items {
			if item.Scope == site.Scope(scope) {
				items = append(items, spell(item))
			}
		}
		if items != nil {
			all = append(all, option+strings.Join(items, ","))
		}
	}
	return strings.Join(all, " ")
}

func spell(item qstat.Item) string { return item.Name + "=" + text.Quote(text.Cut(item.Value, 100)) }
