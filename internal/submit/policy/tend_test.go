package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gpusensor/internal/config"
	"gpusensor/internal/sys/yamlfile"
)

func mustParse(t *testing.T, section string) *Policy {
	t.Helper()
	file, err := yamlfile.Parse("c.yaml", []byte("version: 1\npolicy: {"+section+"}"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := Read(config.Config{Consumable: "gpu", File: file})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestWrongKeysForTendAreRefused(t *testing.T) {
	for section, want := range map[string]string{
		"weights: {h100: -1}":                                              "not a number such as",
		"weights: {h100: '1,5'}":                                           "without a unit or commas",
		"weights: {h100: }":                                                "it has no value",
		"weights: {Hopper: 2}":                                             "name its models",
		"weights: {other: 2}":                                              "write '*'",
		"fair_share: {projects: {vision: 0}}":                              "expected more than 0",
		"budgets: [{hours: 1, per: month}]":                                "either a user or a project",
		"budgets: [{user: a, project: b, hours: 1, per: month}]":           "either a user or a project",
		"budgets: [{user: 'a, b', hours: 1, per: month}]":                  "is not one name",
		"budgets: [{user: a, per: month}]":                                 "needs its hours",
		"budgets: [{user: a, hours: 100h, per: month}]":                    "without a unit",
		"budgets: [{user: a, hours: 1}]":                                   "either per: month",
		"budgets: [{user: a, hours: 1, per: year}]":                        "expected one of [month quarter]",
		"budgets: [{user: a, hours: 1, from: 2027-01-01}]":                 "both from and to",
		"budgets: [{user: a, hours: 1, from: 01/02/2027, to: 2027-03-01}]": "not a day such as",
		"budgets: [{user: a, hours: 1, from: 2027-02-01, to: 2027-01-31}]": "before its from",
		"idle: {end_after: 2}":                                             "neither never nor a time",
		"idle: {end_after: 2h, users: {alice: }}":                          "it has no value",
		"idle: {queues: {'gpu*': never}}":                                  "without wildcards",
	} {
		if _, err := parse(section); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", section, err, want)
		}
	}
}

func TestWeightsGoByTheLongestKey(t *testing.T) {
	weights := mustParse(t, "weights: {'*': 0.5, A100: 2, '*a100*80gb*': 3, a10: 0}").Weights
	for model, want := range map[string]float64{
		"NVIDIA A100-SXM4-40GB": 2,
		"NVIDIA A100-SXM4-80GB": 3,
		"NVIDIA A10":            0,
		"Tesla T4":              0.5,
		"":                      0.5,
	} {
		if got := weights.Of(model); got != want {
			t.Errorf("%s: got %v, want %v", model, got, want)
		}
	}
}

func TestTimesOfIdleJobs(t *testing.T) {
	const exceptions = "end_after: 2h, interactive: 30m, queues: {long.q: 12h}, users: {carol: never}, projects: {rush: 90m}"
	spell := func(d time.Duration) string {
		return strings.Replace(fmt.Sprint(d), fmt.Sprint(time.Duration(Never)), "never", 1)
	}
	for _, c := range []struct {
		keys string
		job  IdleJob
		want string
	}{
		{"", IdleJob{}, "1h0m0s never"},
		{"warn_after: never", IdleJob{}, "never never"},
		{"warn_after: never, end_after: 4h", IdleJob{}, "2h0m0s 4h0m0s"},
		{exceptions, IdleJob{Queues: []string{"all.q"}}, "1h0m0s 2h0m0s"},
		{exceptions, IdleJob{Interactive: true}, "15m0s 30m0s"},
		{exceptions, IdleJob{Project: "rush"}, "1h0m0s 1h30m0s"},
		{exceptions, IdleJob{Interactive: true, Queues: []string{"long.t4.q", "long.q"}}, "1h0m0s 12h0m0s"},
		{exceptions, IdleJob{User: "carol", Project: "rush"}, "1h0m0s never"},
	} {
		rules := mustParse(t, "idle: {"+c.keys+"}").Idle
		if warn, end := rules.TimesOf(c.job); spell(warn)+" "+spell(end) != c.want || rules.FirstWarning() > warn {
			t.Errorf("%+v: got %v and %v, and the first after %v", c, warn, end, rules.FirstWarning())
		}
	}
}

func TestPolicyThatNeedsNoJSV(t *testing.T) {
	for section, want := range map[string]bool{
		"": false,
		"weights: {t4: 2}, mode: warn, defaults: {mail_domain: example.org}": true,
		"weights: {t4: 2}, require_project: true":                            false,
	} {
		if got := mustParse(t, section).IsOnlyForTend(); got != want {
			t.Errorf("%s: got %v", section, got)
		}
	}
}
