package doctor

import (
	"slices"
	"strings"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/text"
)

// setupFor returns the setup command for a cover, which leaves the program where it is.
func (f *facts) setupFor(cover plan.Cover, flags string) string {
	if f.unstoredPath == "" || strings.Contains(flags, "--path") {
		return cover.Command(flags)
	}
	return cover.Command(flags) + " --path " + text.Quote(f.unstoredPath)
}

// setupWith returns the command with these flags that covers no more than the site has asked for.
func (f *facts) setupWith(flags string) string { return f.setupFor(f.cover, flags) }

// setupAgain returns the command that sets all of the cover up again.
func (f *facts) setupAgain() string {
	if len(f.cover) > 1 {
		return f.cover.Replay()
	}
	return f.setupWith("")
}

// forcedSetup names no queue, since setup refuses one that has none of the hosts.
func (f *facts) forcedSetup(hosts []string) string {
	cover := f.cover
	if slices.ContainsFunc(cover, func(s plan.Scope) bool { return s.Queues != nil }) {
		cover = plan.Cover{{Hooks: plan.NoHooks}}
	}
	return f.setupFor(cover, "--force --hosts "+list(hosts))
}

// setupOfQueue returns the command that gives a queue the hooks, on the hosts and in the mode of the cover.
func (f *facts) setupOfQueue(queue, flags string) string {
	scope := plan.Scope{Hosts: f.cover.Hosts(), Queues: []string{queue}}
	if !f.cover.Enforces() {
		scope.Hooks = plan.Observe
	}
	return f.setupFor(plan.Cover{scope}, flags)
}
