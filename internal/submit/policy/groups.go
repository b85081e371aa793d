package policy

import (
	"os/user"
	"time"
)

// GroupCache looks up users' groups, at most once a minute for each.
type GroupCache struct {
	byUser map[string][]string
	since  time.Time
}

// Of returns none if the name service fails, or would cost a verifier its ten seconds.
func (c *GroupCache) Of(name string) []string {
	if time.Since(c.since) > time.Minute {
		c.byUser, c.since = map[string][]string{}, time.Now()
	}
	groups, known := c.byUser[name]
	if !known {
		found := make(chan []string, 1)
		go func() { found <- lookUpGroups(name) }()
		select {
		case groups = <-found:
		case <-time.After(3 * time.Second):
		}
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
