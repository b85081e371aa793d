package plan

import (
	"gpusensor/internal/sys/yamlfile"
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
	// Policy, if true, has the server JSV enforce the policy. If false, the program is no JSV at all.
	Policy *bool `yaml:"policy,omitempty"`
	// FairShare, if true, has tend order the waiting GPU jobs by their owners' recent use.
	FairShare *bool `yaml:"fair_share,omitempty"`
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

// HandsOutParts reports whether the intent asks for queues for models, or for shares.
func (in Intent) HandsOutParts() bool {
	for _, cards := range in.Share {
		if len(cards) > 0 {
			return true
		}
	}
	return in.ByModel != nil && in.ByModel.On
}

// AsksForPolicy reports whether Policy is true.
func (in Intent) AsksForPolicy() bool { return in.Policy != nil && *in.Policy }

func (in Intent) refusesJSV() bool { return in.Policy != nil && !*in.Policy }

// WithoutSiteFile returns the part that the site file does not have. A plan for it starts from that file.
func (in Intent) WithoutSiteFile() Intent {
	return Intent{Path: in.Path, Cover: in.Cover, Ignore: in.Ignore, Devices: in.Devices}
}
