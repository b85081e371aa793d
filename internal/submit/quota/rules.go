package quota

import (
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/syntax"
)

// accessLists reads each list once. err is the first failure.
type accessLists struct {
	read    func(list string) (string, error)
	members map[string][]string
	err     error
}

func (a *accessLists) membersOf(list string) []string {
	if _, isRead := a.members[list]; !isRead && a.err == nil {
		var out string
		out, a.err = a.read(list)
		a.members[list] = cluster.SplitList(cluster.ParseEntries(out).Get("entries"))
	}
	return a.members[list]
}

// matches reports whether an item of a rule's users stands for the user.
func (u User) matches(item string, membersOf func(list string) []string) bool {
	if list, isList := strings.CutPrefix(item, "@"); isList {
		return slices.ContainsFunc(membersOf(list), u.is)
	}
	return syntax.Match(item, u.Name)
}

// applicable returns each limit of the rules that can apply to the user, as qquota would if it were in use.
func applicable(sets []cluster.QuotaSet, user User, membersOf func(list string) []string) []*qstat.QuotaUse {
	var limits []*qstat.QuotaUse
	isUser := func(item string) bool { return user.matches(item, membersOf) }
	for _, set := range sets {
		for _, rule := range set.ParsedRules() {
			if !set.Enabled || !qstat.Admits(rule.Users, isUser) {
				continue
			}
			if rule.Users != nil && strings.HasPrefix(rule.Users[0], "{") { // each user has the limit
				rule.Users = []string{user.Name}
			}
			for _, limit := range rule.Limits {
				use := &qstat.QuotaUse{Rule: rule.Name, QuotaFilters: rule.QuotaFilters}
				use.Limit.Resource, use.Limit.Most = limit.Name, limit.Value
				limits = append(limits, use)
			}
		}
	}
	return qstat.UpToFirstMatch(limits, coversAllJobs)
}

func coversAllJobs(rule *qstat.QuotaUse) bool {
	return rule.Projects == nil && rule.Environments == nil && isAll(rule.Queues) && isAll(rule.Hosts)
}

// is reports whether an entry of an access list, a user or a @group, stands for the user.
func (u User) is(entry string) bool {
	group, isGroup := strings.CutPrefix(entry, "@")
	return entry == u.Name || isGroup && slices.Contains(u.GroupsOf(u.Name), group)
}

func isAll(filter []string) bool {
	return filter == nil || len(filter) == 1 && strings.Trim(filter[0], "{}") == "*"
}
