package doctor

import (
	"slices"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/text"
)

func removeFile(path string) string { return "rm " + text.Quote(path) }

// setupWith returns the command with these flags that covers no more than the site has asked for.
func (f *facts) setupWith(flags string) string { return f.cover.Command(flags) }

// forcedSetup names no queue, since setup refuses one that has none of the hosts.
func (f *facts) forcedSetup(hosts []string) string {
	cover := f.cover
	if slices.ContainsFunc(cover, func(s plan.Scope) bool { return s.Queues != nil }) {
		cover = plan.Cover{{Hooks: plan.NoHooks}}
	}
	return cover.Command("--force --hosts " + list(hosts))
}

// setupOfQueue returns the command that gives a queue the hooks, on the hosts and in the mode of the cover.
func (f *facts) setupOfQueue(queue, flags string) string {
	scope := plan.Scope{Hosts: f.cover.Hosts(), Queues: []string{queue}}
	if !f.cover.Enforces() {
		scope.Hooks = plan.Observe
	}
	return plan.Cover{scope}.Command(flags)
}
