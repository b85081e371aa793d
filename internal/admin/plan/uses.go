package plan

import (
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// checkNothingElseUses fails if qmaster would refuse to remove one of the complexes once the rest of
// the settings are made, or if submissions would fail without it.
func (r *remover) checkNothingElseUses(names []string, wanted Wanted) error {
	if names == nil {
		return nil
	}
	var uses, remedies []string
	check := func(value, what, remedy string) {
		if i := slices.IndexFunc(names, func(name string) bool { return cluster.Mentions(value, name) }); i >= 0 {
			uses, remedies = append(uses, what+" names "+names[i]), append(remedies, remedy)
		}
	}
	for _, set := range r.Quotas {
		if i := slices.IndexFunc(names, set.Names); i >= 0 && !isOurQuota(set) {
			check(names[i], "the quota "+set.Name, "qconf -mrqs "+set.Name)
		}
	}
	for _, queue := range r.queuesAfter(Diff(r.State, wanted)) {
		name := queue.Get("qname")
		values := queue.Get(complexValues) + " " + queue.Get("load_thresholds") + " " + queue.Get("suspend_thresholds")
		check(values, "the queue "+name, "qconf -mq "+name)
	}
	ofSite := slices.DeleteFunc(slices.Clone(r.GlobalHost.Values), isOurGlobalValue) // ours go with their complexes
	check(ofSite.String(), "the global host", "qconf -me global")
	for _, host := range append(slices.Clip(r.Hosts), r.GlobalHost) {
		check(host.ReportVariables, "report_variables of "+host.Name, "qconf -me "+host.Name)
	}
	check(r.SchedulerConfiguration.String(), "the scheduler's configuration", "qconf -msconf")
	for line := range strings.Lines(r.DefaultRequests) {
		options, _, _ := strings.Cut(line, "#")
		check(options, "the cell's sge_request", "edit "+filepath.Join(r.CommonDir, "sge_request"))
	}
	for _, host := range r.Hosts {
		if strings.Contains(r.Setting(host.Name, loadSensor), cSensor) {
			check(host.Load.String(), "the report of "+cSensor+" on "+host.Name, "take it out of load_sensor with qconf -mconf")
		}
	}
	if uses == nil {
		return r.checkNoJobIsStranded(names)
	}
	return hint.Errorf("take that out first, or leave out --all: "+text.Some(slices.Compact(remedies)),
		"the complexes cannot be removed, so nothing was changed: %s", text.Some(uses))
}

// checkNoJobIsStranded fails if waiting jobs could never start only because of what the JSV has added to them.
func (r *remover) checkNoJobIsStranded(names []string) error {
	isJSVs := func(name string) bool { return isOurGlobalValue(cluster.Entry{Name: name}) }
	added := list.Where(names, isJSVs)
	own := without(names, added)
	waiting := r.jobNumbers(func(job qstat.Row) bool {
		return job.Host == "" && slices.ContainsFunc(added, job.Requests) && !slices.ContainsFunc(own, job.Requests)
	})
	if waiting == nil || r.Force {
		return nil
	}
	return hint.Errorf("run gpusensor uninstall now, and add --all once those jobs have started; --force strands them",
		"the complexes cannot be removed, so nothing was changed: the JSV has made waiting jobs request %s: %s",
		text.Some(added), text.Some(waiting))
}

// queuesAfter returns the site's own as a plan leaves them.
func (s *State) queuesAfter(p Plan) (queues []cluster.Object) {
	for _, queue := range s.Queues {
		name := queue.Get("qname")
		for _, step := range p.Steps {
			ofQueue, _ := split(step.Changes, func(c Change) bool { return c.Kind == QueueKind && c.Object == name })
			queue = Patch(queue, ofQueue)
		}
		if !s.isCopy(name) {
			queues = append(queues, queue)
		}
	}
	return queues
}
