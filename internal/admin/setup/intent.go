package setup

import (
	"cmp"
	"slices"
	"time"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/sys/yamlfile"
	"gpusensor/sensor"
)

// Intent is what an administrator asks of setup, by flags or in a file. What it leaves out stays as it is.
type Intent struct {
	Version yamlfile.Skipped `yaml:"version,omitempty"`
	// Path is where the program is on the hosts.
	Path string `yaml:"path,omitempty"`
	// Cover is nil for every queue of every host.
	Cover Cover `yaml:"cover,omitempty"`
	// Count, SlotQueues and Ignore are as in survey.Told.
	Count      []string `yaml:"count,omitempty,flow"`
	SlotQueues []string `yaml:"slot_queues,omitempty,flow"`
	Ignore     []string `yaml:"ignore,omitempty,flow"`
	// ByModel is nil to leave the hosts as they are.
	ByModel *ByModel `yaml:"by_model,omitempty,flow"`
	// Share, CopyQueues and Quota are as in Parts.
	Share      map[string][]int `yaml:"share,omitempty,flow"`
	CopyQueues []string         `yaml:"copy_queues,omitempty,flow"`
	Quota      *bool            `yaml:"quota,omitempty"`
	// Policy makes the program the server JSV.
	Policy bool `yaml:"policy,omitempty"`
	// UsageDir is the shared folder for usage records, or NoUsageDir.
	UsageDir string `yaml:"usage_dir,omitempty"`
	// Devices is the number of GPUs that complexes are defined for.
	Devices int `yaml:"devices,omitempty"`
}

// ByModel says whether each model of a host that has several gets a queue. In a file it is true,
// false, or a list of the only hosts and @groups that it is on for.
type ByModel struct {
	On    bool
	Hosts []string
}

// Options are what a run takes from its surroundings.
type Options struct {
	// Path and Devices hold where the intent has none; see Remembered.
	Path    string
	Devices int
	// Consumable, Attributes and Policy are those of the configuration. Only an intent with a policy needs the last.
	Consumable string
	Attributes sensor.Options
	Policy     *policy.Policy
	// Force replaces what the site has set differently.
	Force bool
	// Wait bounds each wait for reports; 0 derives it from load_report_time.
	Wait time.Duration
}

// HandsOutParts reports whether the intent asks for queues for models, or for shares.
func (in Intent) HandsOutParts() bool {
	for _, cards := range in.Share {
		if len(cards) > 0 {
			return true
		}
	}
	return in.ByModel != nil && in.ByModel.On
}

// passes returns one for each scope, the weakest first. Where there are several, the models and
// shares have a last one to themselves, since they need the hooks of all.
func (in Intent) passes(options Options) (passes []pass) {
	common := pass{
		Complexes:  Complexes{Devices: cmp.Or(in.Devices, options.Devices), Attributes: options.Attributes, Force: options.Force},
		Told:       survey.Told{Counts: in.Count, Ignore: in.Ignore, SlotQueues: in.SlotQueues},
		Consumable: options.Consumable, Path: cmp.Or(in.Path, options.Path), UsageDir: in.UsageDir,
		Policy: options.Policy, Parts: Parts{Quota: in.Quota}, Wait: options.Wait,
	}
	scopes := slices.Clone(in.Cover.orAll())
	slices.SortStableFunc(scopes, func(a, b Scope) int { return cmp.Compare(a.Hooks.strength(), b.Hooks.strength()) })
	common.Replays = len(scopes) > 1
	if common.Replays && (in.ByModel != nil || in.Share != nil) {
		scopes = append(scopes, Scope{Hosts: in.Cover.Hosts(), Hooks: NoHooks})
	}
	for _, scope := range scopes {
		want := common
		want.Hosts, want.Queues, want.Parallel = scope.Hosts, scope.Queues, scope.Parallel
		want.Observe, want.SensorOnly = scope.Hooks == Observe, scope.Hooks == NoHooks
		passes = append(passes, want)
	}
	last := &passes[len(passes)-1]
	if last.Shares, last.CopyQueues = in.Share, in.CopyQueues; in.ByModel != nil {
		last.ByModel, last.ModelHosts = &in.ByModel.On, in.ByModel.Hosts
	}
	return passes
}
