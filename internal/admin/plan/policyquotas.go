package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/submit/policy"
	"gpusensor/qconf"
)

// The sets for the policy's gpus_at_once. Only the first rule of a set that matches a job counts.
const (
	userQuotaSet    = "gpusensor_users"
	projectQuotaSet = "gpusensor_projects"
	tierQuotaSet    = "gpusensor_tiers"

	policyQuotaDescription = `"gpusensor setup: made from gpus_at_once in the submit policy"`
)

// heldCapacity is more than any cluster has. No job can request a consumable that has no capacity.
const heldCapacity = "1000000"

// IsForPolicyQuotas reports whether the address is one of those sets, or something that they need.
func (a Address) IsForPolicyQuotas() bool {
	return a.Kind == QuotaKind && isPolicyQuota(a.Object) ||
		a.Kind == ComplexKind && site.IsHeld(a.Object) || a.Kind == HostKind && site.IsHeld(a.Entry)
}

func isPolicyQuota(name string) bool {
	return name == userQuotaSet || name == projectQuotaSet || name == tierQuotaSet || site.IsBudgetSet(name)
}

// atOnce returns the caps that are to hold, and false where this run does not know the policy. Without
// the JSV no job would request what they count.
func (v *view) atOnce() (caps policy.AtOnce, known bool) {
	rules := v.goal.Rules
	hasJSV := v.goal.Policy != nil || v.ServerJSV().IsPolicyJSV() && !v.goal.NoJSV
	if rules != nil && rules.Mode == policy.Enforce && hasJSV {
		caps = rules.AtOnce
	}
	return caps, rules != nil
}

// heldDefinitions returns the complexes that the policy's quotas count.
func (v *view) heldDefinitions() (rows []qconf.Complex) {
	caps, _ := v.atOnce()
	if len(caps.Users)+len(caps.Projects)+len(caps.Tiers) > 0 {
		rows = append(rows, countDefinition(site.Held, site.PerJob))
	}
	for _, name := range caps.HeldInTiers() {
		rows = append(rows, countDefinition(name, site.PerJob))
	}
	return rows
}

// heldCapacities outlast the quotas, as the complexes do, since waiting jobs request them.
func (v *view) heldCapacities() (settings Settings) {
	for _, row := range v.heldDefinitions() {
		if v.GlobalHost.Values.Get(row.Name) == "" {
			settings.set(Address{HostKind, Global, row.Name}, heldCapacity)
		}
	}
	return settings
}

// policyQuotaSettings make the policy's sets what it says.
func (v *view) policyQuotaSettings() (settings Settings, err error) {
	caps, known := v.atOnce()
	if !known {
		return nil, nil
	} else if unknown := caps.UnknownProjects(v.Projects); unknown != nil {
		return nil, errors.Join(unknown...)
	}
	return v.wantQuotas(policyQuotaSets(caps, v.site)...)
}

// policyQuotaSets returns all three, each without rules if it is not needed.
func policyQuotaSets(caps policy.AtOnce, s site.Site) []cluster.QuotaSet {
	// The count of whole cards is limited too, for jobs that were submitted before the quota. One with a
	// default would be charged to jobs without GPUs.
	limit := func(most policy.Count) string {
		if main := s.Main(); main.Name != "" && main.Default == 0 && !main.Boolean {
			return fmt.Sprintf("to %s=%d,%s=%[2]d", site.Held, most, main.Name)
		}
		return fmt.Sprintf("to %s=%d", site.Held, most)
	}
	rulesFor := func(filter string, caps policy.Caps) (rules []string) {
		for _, name := range caps.Named() {
			rules = append(rules, filter+" "+name+" "+limit(caps[name]))
		}
		if caps.Rest() != 0 {
			rules = append(rules, filter+" {*} "+limit(caps.Rest()))
		}
		return rules
	}
	var ofTiers []string
	for _, tier := range caps.Tiers.Named() {
		ofTiers = append(ofTiers, fmt.Sprintf("%s=%d", site.HeldIn(tier), caps.Tiers[tier]))
	}
	if ofTiers != nil {
		ofTiers = []string{"to " + strings.Join(ofTiers, ",")}
	}
	set := func(name string, rules []string) cluster.QuotaSet {
		return cluster.QuotaSet{Name: name, Description: policyQuotaDescription, Enabled: true, Rules: rules}
	}
	return []cluster.QuotaSet{
		set(userQuotaSet, rulesFor("users", caps.Users)),
		set(projectQuotaSet, rulesFor("projects", caps.Projects)),
		set(tierQuotaSet, ofTiers),
	}
}

// isOurGlobalValue reports whether it is one that setup stores for the whole cluster.
func isOurGlobalValue(value cluster.Entry) bool {
	return site.IsHeld(value.Name) || value.Name == attribute.Urgency
}

// globalValuesOf returns the removal of those for complexes that go.
func (s *State) globalValuesOf(removed []string) (settings Settings) {
	for _, value := range s.GlobalHost.Values {
		if isOurGlobalValue(value) && slices.Contains(removed, value.Name) {
			settings.set(Address{HostKind, Global, value.Name}, "")
		}
	}
	return settings
}
