package doctor

import (
	"slices"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

func (f *facts) enforcesPolicy() bool { return f.ServerJSV().IsPolicyJSV() }

// hasPolicy reports whether there is one or should be. One that is broken has been told of.
func (f *facts) hasPolicy() bool {
	return f.hasCluster() && f.policyError == nil && f.configLoadError == nil && (f.policy != nil || f.enforcesPolicy())
}

// seesQmastersConfiguration is false where qmaster's host may have a file of its own with the policy.
func (f *facts) seesQmastersConfiguration() bool {
	ofCell := config.Candidates("", f.CommonDir)[1]
	return cluster.SameHost(f.qmaster, f.here.name) || slices.Contains(f.config.File.Paths(), ofCell)
}

var policyChecks = family{section: "policy", applies: (*facts).hasPolicy, checks: []check{
	{"policy-missing", Problem, func(f *facts) []Finding {
		return when(f.policy == nil && f.seesQmastersConfiguration(),
			`put the policy back, or write "policy: {}" to have no rules`,
			"the JSV is installed, but the configuration has no policy, so it refuses all jobs once it restarts")
	}},
	{"policy-not-checked", Note, func(f *facts) []Finding {
		return when(f.policy == nil && !f.seesQmastersConfiguration(), "run gpusensor doctor on "+f.qmaster,
			"the JSV is installed, but this host's configuration has no policy to check")
	}},
	{"policy-mismatch", Problem, func(f *facts) []Finding {
		if f.policy == nil {
			return nil
		}
		return failures("change the policy", f.policy.For(f.Stored).Mismatches(f.Cluster.State)...)
	}},
	bySetup("policy-quota-wrong", Problem, "the quotas are not as gpus_at_once says: %s"),
	{"weight-unused", Note, func(f *facts) []Finding {
		if f.policy == nil {
			return nil
		}
		var models []string
		for _, o := range f.offers {
			for _, kind := range append(o.Kinds, o.Kind()) {
				models = append(models, kind.Model)
			}
		}
		unused := f.policy.Weights.Unused(text.Distinct(models))
		return when(unused != nil, noRemedy, "no card that the cluster has now gets the weight of %s", text.Some(unused))
	}},
	{"policy-not-installed", Note, func(f *facts) []Finding {
		return when(!f.enforcesPolicy() && !f.policy.IsOnlyForTend(), f.setupWith("--policy"), "it is not enforced")
	}},
	{"policy-on-trial", Note, func(f *facts) []Finding {
		onlyWarns := f.policy != nil && f.policy.Mode == policy.Warn
		return when(f.enforcesPolicy() && onlyWarns, noRemedy, "on trial (mode: warn)")
	}},
}}
