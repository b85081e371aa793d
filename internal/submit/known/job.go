package known

import (
	"cmp"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/qconf"
)

// ConcernsGPUs reports whether a job may get GPUs or names one of their attributes. It needs no cluster.
func ConcernsGPUs(s *site.Site, job *policy.Job) bool {
	if s.SlotQueues != nil || slices.ContainsFunc(s.Counts, func(c site.Count) bool { return c.Default > 0 }) {
		return true
	}
	for _, list := range job.Requests() {
		for item := range strings.SplitSeq(list, ",") {
			name, _, _ := strings.Cut(item, "=")
			isNamed := func(c site.Count) bool { return c.IsCalled(name) }
			if name != "" && (attribute.IsOurs(name) || slices.ContainsFunc(s.Counts, isNamed)) {
				return true
			}
		}
	}
	return false
}

var types = map[string]qstat.Type{
	"INT": qstat.Integer, "TIME": qstat.Time, "MEMORY": qstat.Memory, "BOOL": qstat.Boolean,
	"DOUBLE": qstat.Double, "RSMAP": qstat.RSMAP,
}

// Submission returns a job's hard -l, its -q and its -pe as package fit takes them. Shortcuts are spelled
// out, and within a scope the last item of a name counts, as in Grid Engine.
func Submission(c *model.Cluster, job *policy.Job) qstat.Submission {
	s := qstat.Submission{Owner: job.User.Name, Environment: job.Environment, FewestSlots: max(job.MinSlots, 1)}
	s.MostSlots, s.Queues = max(job.MaxSlots, s.FewestSlots), job.Global.QueueList()
	for scope, list := range job.Requests() {
		for text := range strings.SplitSeq(list, ",") {
			name, value, _ := strings.Cut(text, "=")
			if name == "" {
				continue
			}
			item := qstat.Item{Scope: site.Scope(scope), Name: name, Value: cmp.Or(value, "TRUE")}
			isNamed := func(row qconf.Complex) bool { return row.Name == name || row.Shortcut == name }
			if i := slices.IndexFunc(c.Complexes.Rows, isNamed); i >= 0 {
				row := c.Complexes.Rows[i]
				item.Name, item.Per, item.Type = row.Name, site.PerOf(row), types[row.Type]
			}
			isReplaced := func(other qstat.Item) bool { return other.Name == item.Name && other.Scope == item.Scope }
			s.Items = append(slices.DeleteFunc(s.Items, isReplaced), item)
		}
	}
	return s
}

// Request returns what a submission asks for in the way of GPUs, with the defaults of the counts.
func Request(c *model.Cluster, s qstat.Submission) site.ScopedRequest {
	return s.AsRow().Request(c.Site)
}
