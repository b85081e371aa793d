package policy

import (
	"slices"
	"strings"

	"gpusensor/internal/text"
)

// A queue and its copies are written as one expression, gpu.q|gpu.share2.q. Grid Engine rejects
// a job if an item of its list matches nothing, as a copy does on a host that lacks it.

// findCopies gives the queues their copies. It leaves the rulesets of the unbound policy alone.
func (p *Policy) findCopies() {
	p.copies = nil
	for _, parent := range p.site.Parents {
		if p.copies == nil {
			p.copies = map[string][]string{}
		}
		p.copies[parent] = p.site.CopiesOf(parent)
	}
	p.queues = slices.Clone(p.queues)
	for i, queue := range p.queues {
		bound := *queue
		bound.copies, bound.sharedCards = nil, nil
		for _, name := range p.copies[queue.name] {
			if !p.hasOwnLimits(name) {
				bound.copies = append(bound.copies, name)
			}
		}
		for _, layout := range p.site.Layouts {
			for _, card := range layout.Shares {
				if card.Queue == queue.name || slices.Contains(bound.copies, card.Queue) {
					bound.sharedCards = text.Distinct(bound.sharedCards, []string{card.Queue})
				}
			}
		}
		p.queues[i] = &bound
	}
}

func (p *Policy) hasOwnLimits(queue string) bool {
	_, named := p.Queues[queue]
	return named
}

// isIn reports whether a list of -q has the queue, or a copy that has its limits.
func (r *ruleset) isIn(list string) bool { return hasQueue(list, r.name) || hasAny(list, r.copies) }

func hasAny(list string, queues []string) bool {
	return slices.ContainsFunc(queues, func(queue string) bool { return hasQueue(list, queue) })
}

// withTheirCopies returns some of the policy's queues as a list for -q.
func (p *Policy) withTheirCopies(names []string) string {
	for _, queue := range p.queues {
		if queue.copies != nil && slices.Contains(names, queue.name) {
			names = slices.Clone(names)
			names[slices.Index(names, queue.name)] += "|" + strings.Join(queue.copies, "|")
		}
	}
	return strings.Join(names, ",")
}

// widen lets an accepted job with GPUs into the copies of the queues that it names, since those
// have taken over some of their cards.
func (p *Policy) widen(v *Verdict) {
	job := &v.Job
	if asked, _ := p.resourcesOf(job); asked.gpusAt(asked.slots.most) == 0 {
		return
	}
	lists := [...]*string{&job.Global.Queues, &job.Master.Queues, &job.Slave.Queues}
	for i, option := range [...]string{"-q ", "-masterq ", "-scope slave -q "} {
		if wider := p.widened(*lists[i], job); wider != *lists[i] {
			*lists[i] = wider
			v.addChange("copies", option+wider)
		}
	}
	items := strings.Split(job.Global.Resources, ",")
	for i, item := range items {
		if name, queue, _ := strings.Cut(item, "="); p.fullName(name) == "qname" {
			if wider := p.widened(queue, job); wider != queue {
				items[i] = name + "=" + wider
				job.Global.Resources = strings.Join(items, ",")
				v.addChange("copies", "-l "+items[i])
			}
		}
	}
}

// widened returns a list with the copies of each queue that it names outright. A list that has
// one of them already is the user's choice.
func (p *Policy) widened(list string, job *Job) string {
	items := strings.Split(list, ",")
	for i, item := range items {
		queue, _, _ := strings.Cut(item, "@")
		if hasAny(list, p.copies[queue]) {
			continue
		}
		wider := queue
		for _, name := range p.copies[queue] {
			if !p.hasOwnLimits(name) || p.takesUnchanged(name, *job) {
				wider += "|" + name
			}
		}
		items[i] = wider + item[len(queue):]
	}
	return strings.Join(items, ",")
}

// takesUnchanged reports whether the job keeps a queue's limits as it is.
func (p *Policy) takesUnchanged(queue string, job Job) bool {
	job.Global.Queues, job.Master.Queues, job.Slave.Queues, job.Scoped = queue, "", "", false
	job.Global.Resources += ",qname=" + queue // the last of a name counts
	v := p.judge(job)
	return v.Refusal == "" && len(v.Changes) == 0
}
