package policy

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

func orUnlimited[Limit ~float64](limit Limit) float64 { return cmp.Or(float64(limit), math.Inf(1)) }

func (l *Limits) longestRuntime(gpus int) float64 {
	if gpus == 0 {
		return min(orUnlimited(l.MaxRuntime), orUnlimited(l.MaxRuntimeWithoutGPU))
	}
	return orUnlimited(l.MaxRuntime)
}

// withDefaults fills in what the job is silent on. A default is brought within the rules,
// so that no job is refused for what it did not ask; without one, of the policy's or the
// complex's, the job gets the most that they allow.
func (p *Policy) withDefaults(d demand, s *situation, rules []*ruleset) demand {
	slots, gpus := d.slots.least, p.gpusAt(&d, d.slots.least)
	runtime, memory := orUnlimited(p.Defaults.Runtime), orUnlimited(cmp.Or(p.Defaults.Memory, Size(d.complexMemory)))
	// The memory that is requested counts for this many slots, or is divided among that many.
	times, among := float64(slots), 1.0
	if p.MemoryPer == site.PerJob {
		times, among = 1, float64(slots)
	}
	if s.tiers != nil {
		longest := 0.0
		for _, tier := range s.tiers {
			if v := p.check(tier, &d, slots); !slices.Contains([]rule{ruleUsers, ruleModels, ruleGPUs, ruleMaxGPUs}, v.rule) {
				longest = max(longest, tier.longestRuntime(gpus))
			}
		}
		runtime = min(runtime, cmp.Or(longest, runtime))
	}
	for _, r := range rules {
		runtime = min(max(runtime, float64(r.MinRuntime)), r.longestRuntime(gpus))
		least := max(float64(r.MinMemory)/times, float64(r.MinMemoryPerSlot)*among)
		most := min(min(orUnlimited(r.MaxMemory), orUnlimited(r.allowance(gpus).MaxMemory))/times, orUnlimited(r.MaxMemoryPerSlot)*among)
		memory = min(max(memory, math.Ceil(least)), math.Floor(most))
	}
	// A job that outlasted its reservation could not start, and the reservation bounds it anyway.
	if d.runtime == silent && s.job.Reservation == "" {
		d.runtime = max(runtime, d.softRuntime)
	}
	if d.memory.master == silent {
		d.memory.master = memory
	}
	if d.memory.slave == silent {
		d.memory.slave = memory
	}
	return d
}

// writeDefaults adds to the job what withDefaults added to its demand.
func (p *Policy) writeDefaults(v *Verdict, asked, given *demand) {
	request := func(scope *Scope, name, value, rule string) {
		scope.Resources = strings.TrimPrefix(scope.Resources+","+name+"="+value, ",")
		v.note(rule, "-l "+name+"="+value)
	}
	if asked.runtime == silent && given.runtime != silent && !math.IsInf(given.runtime, 1) {
		request(&v.Job.Global, "h_rt", Time(given.runtime).String(), "defaults.runtime")
	}
	scope, memory := &v.Job.Global, given.memory.master
	switch {
	case asked.memory.master == silent && asked.memory.slave != silent:
		scope = &v.Job.Master
	case asked.memory.master == silent:
	case asked.memory.slave == silent && p.MemoryPer == site.PerSlot && given.slots.most > 1:
		scope, memory = &v.Job.Slave, given.memory.slave
	default:
		scope = nil
	}
	if scope != nil && !math.IsInf(memory, 1) && memory != asked.complexMemory {
		request(scope, p.MemoryComplex, Size(memory).request(), "defaults.memory")
	}
	if p.Defaults.Rerun != nil && v.Job.Rerun == "" {
		v.Job.Rerun = "n"
		v.note("defaults.rerun", "-r n")
	}
	if address := v.Job.User.Name + "@" + p.Defaults.MailDomain; p.Defaults.MailDomain != "" && v.Job.MailTo != address && p.wantsMailWithoutAddress(&v.Job) {
		v.Job.MailTo = address
		v.note("defaults.mail_domain", "-M "+address)
	}
}

// wantsMailWithoutAddress has to recognise user@submithost, which qsub sends when given no -M.
func (p *Policy) wantsMailWithoutAddress(job *Job) bool {
	if job.MailWhen == "" || job.MailWhen == "n" {
		return false
	}
	user, host, _ := strings.Cut(job.MailTo, "@")
	isSubmitHost := func(expression string) bool { return syntax.MatchFold(expression, host) }
	return job.MailTo == "" || user == job.User.Name && !strings.Contains(host, ",") &&
		(!strings.Contains(host, ".") || slices.ContainsFunc(p.Defaults.SubmitHosts, isSubmitHost))
}
