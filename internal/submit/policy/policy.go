// Package policy is a site's rules for submitted jobs, and the verdict on one job.
package policy

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"

	"gpusensor/internal/config"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/sys/yamlfile"
)

// Policy is the policy section of the configuration.
type Policy struct {
	Mode          Mode     `yaml:"mode"`
	MemoryComplex string   `yaml:"memory_complex"`
	MemoryPer     site.Per `yaml:"memory_per"`
	// GPUsPer is empty where it is to be as each count is defined.
	GPUsPer site.Per `yaml:"gpus_per"`
	// Shortcuts maps the site's own shortcuts to their complexes: a client JSV gets them unexpanded.
	Shortcuts map[string]string `yaml:"shortcuts"`
	Defaults  Defaults          `yaml:"defaults"`
	Queues    map[string]Limits `yaml:"queues"`
	Tiers     []Tier            `yaml:"tiers"`
	// Interactive holds for qrsh, qlogin and qsh, beside the other rules.
	Interactive    Interactive `yaml:"interactive"`
	RequireProject bool        `yaml:"require_project"`
	AtOnce         AtOnce      `yaml:"gpus_at_once"`
	// Reservations are by id; "other" stands for those that are not listed.
	Reservations map[string]Limits `yaml:"reservations"`
	BlockedUsers []string          `yaml:"blocked_users"`
	Maintenance  Maintenance       `yaml:"maintenance"`
	// The next four are for tend, and need no JSV.
	Weights   Weights   `yaml:"weights"`
	FairShare FairShare `yaml:"fair_share"`
	Budgets   []Budget  `yaml:"budgets"`
	Idle      Idle      `yaml:"idle"`

	present, isOnlyForTend bool
	site                   site.Site
	queues                 []*ruleset
	tiers                  []*ruleset
	// interactive is nil where such jobs have no rules of their own.
	interactive *ruleset
	// memoryIsNamed says that the site has chosen the MemoryComplex.
	memoryIsNamed bool
	// copies has the site's CopiesOf each queue that has any.
	copies map[string][]string
}

// other is the key that stands for the reservations, users or projects that are not listed.
const other = "other"

// defaultMemoryComplex limits resident memory. h_vmem limits address space, of which CUDA maps far more
// than it uses, and mem_free is a load value, which "qsub -w e" and DRMAA do not see.
const defaultMemoryComplex = "h_rss"

// Defaults apply to what a job does not request.
type Defaults struct {
	Runtime Time `yaml:"runtime" json:"runtime,omitempty"`
	Memory  Size `yaml:"memory" json:"memory,omitempty"`
	// MemoryPerGPU takes the place of Memory for a job with whole cards.
	MemoryPerGPU Size `yaml:"memory_per_gpu" json:"memory_per_gpu,omitempty"`
	// SlotsPerGPU are for a job with whole cards and no -pe, which gets them in Environment.
	SlotsPerGPU Count  `yaml:"slots_per_gpu" json:"slots_per_gpu,omitempty"`
	Environment string `yaml:"parallel_environment" json:"parallel_environment,omitempty"`
	// Rerun is nil or false.
	Rerun      *bool  `yaml:"rerun" json:"rerun,omitempty"`
	MailDomain string `yaml:"mail_domain" json:"mail_domain,omitempty"`
	// SubmitHosts are patterns for submit hosts whose names have a domain. They tell qsub's
	// default address, user@submithost, from one that the user gave.
	SubmitHosts []string `yaml:"submit_hosts" json:"-"`
}

// Limits are the rules of a queue, a tier or an advance reservation.
type Limits struct {
	MinMemory            Size              `yaml:"min_memory" json:"min_memory,omitempty"`
	MaxMemory            Size              `yaml:"max_memory" json:"max_memory,omitempty"`
	MinMemoryPerSlot     Size              `yaml:"min_memory_per_slot" json:"min_memory_per_slot,omitempty"`
	MaxMemoryPerSlot     Size              `yaml:"max_memory_per_slot" json:"max_memory_per_slot,omitempty"`
	MinSlots             Count             `yaml:"min_slots" json:"min_slots,omitempty"`
	MaxSlots             Count             `yaml:"max_slots" json:"max_slots,omitempty"`
	MinRuntime           Time              `yaml:"min_runtime" json:"min_runtime,omitempty"`
	MaxRuntime           Time              `yaml:"max_runtime" json:"max_runtime,omitempty"`
	MaxRuntimeWithoutGPU Time              `yaml:"max_runtime_without_gpu" json:"max_runtime_without_gpu,omitempty"`
	GPUs                 GPUUse            `yaml:"gpus" json:"gpus,omitempty"`
	MaxGPUs              Count             `yaml:"max_gpus" json:"max_gpus,omitempty"`
	Models               []string          `yaml:"models" json:"models,omitempty"`
	GPUMemory            Size              `yaml:"gpu_memory" json:"gpu_memory,omitempty"`
	ByGPUs               map[int]Allowance `yaml:"by_gpus" json:"by_gpus,omitempty"`
	// With Users or Groups, only those may submit.
	Users  []string `yaml:"users" json:"-"`
	Groups []string `yaml:"groups" json:"-"`
}

// Allowance is the most that a job with some number of GPUs may have.
type Allowance struct {
	MaxSlots  Count `yaml:"max_slots" json:"max_slots,omitempty"`
	MaxMemory Size  `yaml:"max_memory" json:"max_memory,omitempty"`
}

// Tier is a class of jobs with the limits for being in it. It has either a Name, or a Project for the jobs without one.
type Tier struct {
	Name    string `yaml:"name" json:"name,omitempty"`
	Project string `yaml:"project" json:"project"`
	Limits  `yaml:",inline"`
}

func (t *Tier) label() string { return cmp.Or(t.Name, t.Project) }

// Interactive is the limits and defaults of interactive jobs.
type Interactive struct {
	Limits   `yaml:",inline"`
	Defaults InteractiveDefaults `yaml:"defaults" json:"defaults"`
}

// InteractiveDefaults take the place of the Defaults with their names.
type InteractiveDefaults struct {
	Runtime      Time  `yaml:"runtime" json:"runtime,omitempty"`
	Memory       Size  `yaml:"memory" json:"memory,omitempty"`
	MemoryPerGPU Size  `yaml:"memory_per_gpu" json:"memory_per_gpu,omitempty"`
	SlotsPerGPU  Count `yaml:"slots_per_gpu" json:"slots_per_gpu,omitempty"`
}

func (own InteractiveDefaults) over(d Defaults) Defaults {
	d.Runtime, d.Memory = cmp.Or(own.Runtime, d.Runtime), cmp.Or(own.Memory, d.Memory)
	d.MemoryPerGPU, d.SlotsPerGPU = cmp.Or(own.MemoryPerGPU, d.MemoryPerGPU), cmp.Or(own.SlotsPerGPU, d.SlotsPerGPU)
	return d
}

// forInteractive returns the policy with the defaults of interactive jobs.
func (p *Policy) forInteractive() *Policy {
	own := *p
	own.Defaults = p.Interactive.Defaults.over(p.Defaults)
	return &own
}

// Maintenance refuses new jobs for the time being.
type Maintenance struct {
	Enabled *bool    `yaml:"enabled"`
	Message string   `yaml:"message"`
	Exempt  []string `yaml:"exempt"`
}

// blocks reports whether the user is kept out. A message alone switches maintenance on.
func (m Maintenance) blocks(user string) bool {
	enabled := m.Message != ""
	if m.Enabled != nil {
		enabled = *m.Enabled
	}
	return enabled && !slices.Contains(m.Exempt, user)
}

// ruleset is Limits with the names that a refusal and the log give them.
type ruleset struct {
	Limits
	name, title, key string
	// copies are those of a queue that have no limits of their own, and so have these.
	copies []string
	// sharedCards are those of the queue and its copies that hand out shares.
	sharedCards []string
	// project is that of a tier, if it has one.
	project string
}

// Read returns the policy of a configuration; without such a section, one with no rules. If its
// only fault is a rule that can have no effect, it returns both the policy and the error.
func Read(c config.Config) (*Policy, error) {
	blank := Policy{Mode: Enforce, MemoryPer: site.PerSlot, present: Present(c), site: site.New(c.Consumable)}
	p := new(blank)
	noValue := yamlfile.DecodeRules(c.File, p, "policy")
	if noValue != nil && !errors.Is(noValue, yamlfile.ErrNoValue) {
		return nil, noValue
	}
	ofTend := blank
	ofTend.Mode, ofTend.Defaults.MailDomain = p.Mode, p.Defaults.MailDomain
	withoutRules := ofTend
	ofTend.Weights, ofTend.FairShare, ofTend.Budgets, ofTend.Idle = p.Weights, p.FairShare, p.Budgets, p.Idle
	p.isOnlyForTend = reflect.DeepEqual(*p, ofTend) && !reflect.DeepEqual(*p, withoutRules)
	p.memoryIsNamed, p.MemoryComplex = p.MemoryComplex != "", cmp.Or(p.MemoryComplex, defaultMemoryComplex)
	p.splitNames()
	if !reflect.ValueOf(p.Interactive).IsZero() {
		p.interactive = &ruleset{Limits: p.Interactive.Limits, title: "interactive use", key: "interactive"}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Queues)) {
		p.queues = append(p.queues, &ruleset{Limits: p.Queues[name], name: name, title: name, key: "queues." + name})
	}
	for _, tier := range p.Tiers {
		r := &ruleset{Limits: tier.Limits, name: tier.label(), project: tier.Project, key: "tiers." + tier.label()}
		if r.title = "tier " + r.name; tier.Project != "" {
			r.title = "project " + r.name
		}
		p.tiers = append(p.tiers, r)
	}
	if p.MemoryPer == site.PerHost {
		return nil, c.File.Errorf([]string{"policy", "memory_per"},
			"policy.memory_per: expected one of [job slot], not \"host\"")
	}
	if err := p.validate(c.File); err != nil {
		return nil, err
	}
	return p, cmp.Or(noValue, p.checkNames(c.File))
}

// For returns the policy for a site, in place of the one that has only the configuration's consumable.
func (p *Policy) For(s site.Site) *Policy {
	bound := *p
	bound.site = s
	bound.findCopies()
	return &bound
}

// IsOnlyForTend reports whether it has some of tend's keys, and none of the JSV's rules.
func (p *Policy) IsOnlyForTend() bool { return p.isOnlyForTend }

// Present reports whether the configuration has a policy.
func Present(c config.Config) bool { return c.File.Has("policy") }

// reservation returns the limits of an advance reservation, or nil.
func (p *Policy) reservation(id string) *ruleset {
	for _, key := range []string{id, other} {
		if limits, ok := p.Reservations[key]; ok && id != "" {
			return &ruleset{Limits: limits, name: id, title: "reservation " + id, key: "reservations." + key}
		}
	}
	return nil
}
