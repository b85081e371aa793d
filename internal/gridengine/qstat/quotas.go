package qstat

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/syntax"
)

// QuotaUse is what qquota shows of one resource under one rule.
type QuotaUse struct {
	// Rule is SET/NAME, or SET/NUMBER for a rule without a name.
	Rule string `xml:"name,attr"`
	cluster.QuotaFilters
	Limit struct {
		Resource string `xml:"resource,attr"`
		Most     string `xml:"limit,attr"`
		// Used is empty unless the resource is a consumable.
		Used string `xml:"value,attr"`
	} `xml:"limit"`
}

// Quotas returns a user's quotas of the resources. Those of a consumable show only while a
// running job counts against them.
func (c Client) Quotas(ctx context.Context, user string, resources []string) ([]QuotaUse, error) {
	// Each filter is given, to replace any in ~/.sge_qquota.
	document, err := c.run(ctx, "qquota", "-xml", "-u", user, "-l", strings.Join(resources, ","),
		"-h", "*", "-q", "*", "-pe", "*", "-P", "*")
	if err != nil {
		return nil, err
	}
	return parseQuotas(document)
}

func parseQuotas(document []byte) ([]QuotaUse, error) {
	if !bytes.Contains(document, []byte("<qquota_result")) {
		return nil, fmt.Errorf("qquota printed no result, but %.80q", document)
	}
	var result struct {
		Rules []struct {
			QuotaUse
			NotUsers        []string `xml:"xusers"`
			NotProjects     []string `xml:"xprojects"`
			NotEnvironments []string `xml:"xpes"`
			NotQueues       []string `xml:"xqueues"`
			NotHosts        []string `xml:"xhosts"`
		} `xml:"qquota_rule"`
	}
	err := decode(document, &result)
	exclude := func(filter *[]string, names []string) {
		for _, name := range names {
			*filter = append(*filter, "!"+name)
		}
	}
	var uses []QuotaUse
	for _, rule := range result.Rules {
		exclude(&rule.Users, rule.NotUsers)
		exclude(&rule.Projects, rule.NotProjects)
		exclude(&rule.Environments, rule.NotEnvironments)
		exclude(&rule.Queues, rule.NotQueues)
		exclude(&rule.Hosts, rule.NotHosts)
		uses = append(uses, rule.QuotaUse)
	}
	return uses, err
}

// UsedBy returns what is used under the rule, given what the jobs that count against it are charged. qquota cuts
// the use of an INT down to a whole number, and so shows 0 for three slots with gpu=0.333. Its figure stands
// unless that explains the difference.
func (u QuotaUse) UsedBy(charges []float64) (used float64, isTheirSum bool) {
	const roundingError = 1e-6
	shown, _ := Amount(u.Limit.Used)
	sum, hasFractions := 0.0, false
	for _, charge := range charges {
		sum, hasFractions = sum+charge, hasFractions || charge != math.Trunc(charge)
	}
	if hasFractions && sum >= shown && sum < shown+1+roundingError {
		return sum, true
	}
	return shown, false
}

// SurelyCovers reports whether the rule is known to apply to the user. qquota also lists a rule
// that other users' jobs count against, where an earlier one of its set covers this user.
func (u QuotaUse) SurelyCovers(user string) bool {
	return strings.HasSuffix(u.Rule, "/1") || len(u.Users) == 1 && u.Users[0] == user
}

// CoversJob reports whether the rule's filters let a job with this project and parallel environment through.
// Either may be "".
func (u QuotaUse) CoversJob(project, environment string) bool {
	return admitsName(u.Projects, project) && admitsName(u.Environments, environment)
}

// CoversQueue reports whether the rule's filter lets a cluster queue through.
func (u QuotaUse) CoversQueue(queue string) bool { return admitsName(u.Queues, queue) }

// CoversInstance is CoversQueue for the queue on one host. onHostsOf returns the instances on those of a @group.
func (u QuotaUse) CoversInstance(queue, host string, onHostsOf func(group string) Selection) bool {
	return u.CoversQueue(queue) && Admits(u.Hosts, func(item string) bool {
		if strings.HasPrefix(item, "@") {
			return onHostsOf(item)[queue+"@"+host]
		}
		return syntax.MatchFold(item, host)
	})
}

// CoversBooking reports whether a running job's part on a host counts against the rule, if that covers its owner.
func (u QuotaUse) CoversBooking(b Booking, onHostsOf func(group string) Selection) bool {
	for queue := range b.Place.Queues {
		if u.CoversInstance(queue, b.Host, onHostsOf) {
			return u.CoversJob(b.Row.Project, b.Row.Environment)
		}
	}
	return false
}

// Set returns the name of the rule's quota set.
func (u QuotaUse) Set() string {
	set, _, _ := strings.Cut(u.Rule, "/")
	return set
}

// UpToFirstMatch cuts each set off after its first rule that matches, since only that one applies, whatever resources
// it limits. The uses must be in the order of their sets.
func UpToFirstMatch(uses []*QuotaUse, matches func(*QuotaUse) bool) (rest []*QuotaUse) {
	var first *QuotaUse
	for _, u := range uses {
		if first != nil && u.Set() == first.Set() && u.Rule != first.Rule {
			continue
		}
		if rest = append(rest, u); matches(u) {
			first = u
		}
	}
	return rest
}

// admitsName takes no item to match an empty name.
func admitsName(filter []string, name string) bool {
	return Admits(filter, func(item string) bool { return name != "" && syntax.Match(item, name) })
}

// Admits reports whether a rule's filter lets something through. An exclusion wins over an inclusion.
func Admits(filter []string, matches func(item string) bool) bool {
	included, onlyExcludes := false, true
	for _, item := range filter {
		name, excludes := strings.CutPrefix(strings.Trim(item, "{}"), "!")
		if excludes && matches(name) {
			return false
		} else if !excludes {
			included, onlyExcludes = included || matches(name), false
		}
	}
	return included || onlyExcludes
}
