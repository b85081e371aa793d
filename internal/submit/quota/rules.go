package quota

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/syntax"
)

var filterNames = [...]string{"users", "projects", "pes", "queues", "hosts"}

// filtersOf returns them in the order of filterNames.
func filtersOf(u *qstat.QuotaUse) [len(filterNames)]*[]string {
	return [...]*[]string{&u.Users, &u.Projects, &u.Environments, &u.Queues, &u.Hosts}
}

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
		for i := 0; set.Enabled && i < len(set.Rules); i++ {
			rule, amounts := parseRule(set.Name, i, set.Rules[i])
			if !qstat.Admits(rule.Users, isUser) {
				continue
			}
			if rule.Users != nil && strings.HasPrefix(rule.Users[0], "{") { // each user has the limit
				rule.Users = []string{user.Name}
			}
			for amount := range strings.SplitSeq(amounts, ",") {
				rule.Limit.Resource, rule.Limit.Most, _ = strings.Cut(amount, "=")
				limits = append(limits, rule)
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

// parseRule reads "name each users {*} to gpu=4" as qconf prints it, and returns what follows "to" as it is.
func parseRule(set string, index int, line string) (rule qstat.QuotaUse, amounts string) {
	rule.Rule = set + "/" + strconv.Itoa(index+1)
	for words := strings.Fields(line); len(words) >= 2; words = words[2:] {
		if i := slices.Index(filterNames[:], words[0]); i >= 0 {
			*filtersOf(&rule)[i] = strings.Split(words[1], ",")
		} else if words[0] == "name" {
			rule.Rule = set + "/" + words[1]
		} else if words[0] == "to" {
			return rule, strings.Join(words[1:], "")
		}
	}
	return rule, ""
}

func isAll(filter []string) bool {
	return filter == nil || len(filter) == 1 && strings.Trim(filter[0], "{}") == "*"
}
