package policy

import (
	"os/user"
	"time"

	"gpusensor/internal/sys/wait"
)

// GroupCache looks up users' groups, at most once a minute for each.
type GroupCache struct {
	byUser map[string][]string
	since  time.Time
}

// Of returns the user's groups, or none if the name service fails or takes over 3 s: qmaster
// gives a JSV only 10 s for a job.
func (c *GroupCache) Of(name string) []string {
	if time.Since(c.since) > time.Minute {
		c.byUser, c.since = map[string][]string{}, time.Now()
	}
	groups, known := c.byUser[name]
	if !known {
		groups, _ = wait.For(3*time.Second, func() []string { return lookUpGroups(name) })
		c.byUser[name] = groups
	}
	return groups
}

func lookUpGroups(name string) (groups []string) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil
	}
	ids, _ := account.GroupIds()
	for _, id := range ids {
		if group, err := user.LookupGroupId(id); err == nil {
			groups = append(groups, group.Name)
		}
	}
	return groups
}
