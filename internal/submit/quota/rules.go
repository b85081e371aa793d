package quota

import (
	"context"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/syntax"
)

// rulesFor returns each limit of the rules that can apply to the user, as qquota would if it were in use.
func rulesFor(ctx context.Context, c cluster.Client, user User) ([]qstat.QuotaUse, error) {
	sets, err := c.Quotas(ctx)
	if err != nil {
		return nil, err
	}
	members := map[string][]string{}
	limits := applicable(sets, user, func(list string) []string {
		if _, read := members[list]; !read && err == nil {
			var out string
			out, err = c.Run(ctx, "-su", list)
			_, entries, _ := strings.Cut(out, "\nentries ")
			members[list] = strings.Split(strings.TrimSpace(entries), ",")
		}
		return members[list]
	})
	return limits, err
}

// applicable takes the entries of each access list from membersOf. Only the first rule of a set
// that matches a job applies, so one that matches all of the user's jobs hides the rest.
func applicable(sets []cluster.QuotaSet, user User, membersOf func(list string) []string) (limits []qstat.QuotaUse) {
	isUser := func(item string) bool {
		if list, isList := strings.CutPrefix(item, "@"); isList {
			return slices.ContainsFunc(membersOf(list), user.is)
		}
		return syntax.Match(item, user.Name)
	}
	for _, set := range sets {
		for _, rule := range set.ParsedRules() {
			if !set.Enabled || !qstat.Admits(rule.Users, isUser) {
				continue
			}
			if rule.Users != nil && strings.HasPrefix(rule.Users[0], "{") { // each user has the limit
				rule.Users = []string{user.Name}
			}
			for _, limit := range rule.Limits {
				use := qstat.QuotaUse{
					Rule: rule.Name, Users: rule.Users, Projects: rule.Projects,
					Environments: rule.Environments, Queues: rule.Queues, Hosts: rule.Hosts,
				}
				use.Limit.Resource, use.Limit.Most = limit.Name, limit.Value
				limits = append(limits, use)
			}
			if rule.Projects == nil && rule.Environments == nil && isAll(rule.Queues) && isAll(rule.Hosts) {
				break
			}
		}
	}
	return limits
}

// is reports whether an entry of an access list, a user or a @group, stands for the user.
func (u User) is(entry string) bool {
	group, isGroup := strings.CutPrefix(entry, "@")
	return entry == u.Name || isGroup && slices.Contains(u.Groups, group)
}

func isAll(filter []string) bool {
	return filter == nil || len(filter) == 1 && strings.Trim(filter[0], "{}") == "*"
}
