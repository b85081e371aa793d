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

// withDefaults fills in what the job does not request. A default is adjusted to the rules, so
// that no job is refused for something it did not ask for. Where neither the policy nor the
// complex has a default, the job gets the most that the rules allow.
func (p *Policy) withDefaults(d resources, s *applicable, rules []*ruleset, t target) resources {
	// A job that asked for more time or memory than its reservation has could not start.
	if s.job.Reservation != "" {
		if d.memory.Master != notRequested || d.memory.Slave != notRequested {
			fillIn(&d.memory, func() float64 { return 0 })
		}
		return d
	}
	if d.runtime == notRequested {
		d.runtime = max(s.withinQueues(p.defaultRuntime(&d, s.tiers, rules), &d, t), d.softRuntime)
	}
	if t.tier != nil {
		rules = append(slices.Clip(rules), t.tier)
	}
	memory := p.defaultMemory(&d, rules)
	fillIn(&d.memory, func() float64 { return memory })
	return d
}

// withinQueues cuts a default run time down to the queues' own h_rt. Without one, Grid Engine does that itself.
func (s *applicable) withinQueues(runtime float64, d *resources, t target) float64 {
	if math.IsInf(runtime, 1) {
		return runtime
	} else if s.queues == nil {
		return min(runtime, s.longestUnrouted(d))
	}
	for _, queue := range t.queues {
		if queue != nil {
			_, longest := s.offeredBy(queue, d)
			runtime = min(runtime, longest)
		}
	}
	return runtime
}

func (p *Policy) defaultRuntime(d *resources, tiers, rules []*ruleset) float64 {
	gpus := d.gpusAt(d.slots.least)
	runtime := orUnlimited(p.Defaults.Runtime)
	longestOfTiers := 0.0
	for _, tier := range tiers {
		switch p.check(tier, d, d.slots.least).rule {
		case ruleUsers, ruleModels, ruleGPUs, ruleMaxGPUs: // no default can get the job into this tier
		default:
			longestOfTiers = max(longestOfTiers, tier.longestRuntime(gpus))
		}
	}
	runtime = min(runtime, orUnlimited(longestOfTiers))
	for _, r := range rules {
		runtime = min(max(runtime, float64(r.MinRuntime)), r.longestRuntime(gpus))
	}
	return runtime
}

// The memory for each slot below which a default is not cut for the sake of a range of slots.
const (
	leastForRange     = 256 << 20
	leastForOpenRange = 1 << 30
)

// openEnd is what Grid Engine makes of the end of a range such as "4-".
const openEnd = 9999999

// defaultMemory returns a request that suits as much of the job's range of slots as the other rules leave it.
func (p *Policy) defaultMemory(d *resources, rules []*ruleset) float64 {
	slots := d.slots
	if slots.least != slots.most {
		unsized := *d
		unsized.memory = nothingOf(p.MemoryPer)
		if narrowed, v := p.fitAll(rules, unsized); !v.broken() {
			slots = narrowed.slots
		}
	}
	forFewest, leastForFewest, mostForFewest := p.memoryWith(slots.least, d, rules)
	if slots.least == slots.most {
		return forFewest
	}
	forMost, _, _ := p.memoryWith(slots.most, d, rules)
	floor := float64(leastForRange)
	if slots.most >= openEnd {
		floor = cmp.Or(float64(p.Defaults.Memory), d.complexMemory, leastForOpenRange)
	}
	return min(max(forMost, min(floor, forFewest), leastForFewest), mostForFewest)
}

// memoryWith returns the default request for that many slots, and the least and the most that the rules allow.
func (p *Policy) memoryWith(slots int, d *resources, rules []*ruleset) (memory, least, most float64) {
	gpus := d.gpusAt(slots)
	memory, most = orUnlimited(cmp.Or(p.Defaults.Memory, Size(d.complexMemory))), math.Inf(1)
	// A request is either charged once for each slot, or shared by all slots.
	timesCharged, sharedBy := float64(slots), 1.0
	if p.MemoryPer == site.PerJob {
		timesCharged, sharedBy = 1, float64(slots)
	}
	if perGPU := p.memoryForCards(d, slots); perGPU > 0 {
		memory = math.Floor(perGPU / timesCharged)
	}
	for _, r := range rules {
		mostPerJob := min(orUnlimited(r.MaxMemory), orUnlimited(r.allowance(gpus).MaxMemory))
		least = max(least, math.Ceil(max(float64(r.MinMemory)/timesCharged, float64(r.MinMemoryPerSlot)*sharedBy)))
		most = min(most, math.Floor(min(mostPerJob/timesCharged, orUnlimited(r.MaxMemoryPerSlot)*sharedBy)))
	}
	return min(max(memory, least), most), least, most
}

// memoryForCards returns the default for all of a job's whole cards, or 0.
func (p *Policy) memoryForCards(d *resources, slots int) float64 {
	if p.Defaults.MemoryPerGPU == 0 {
		return 0
	}
	return min(d.cardsAt(slots)*float64(p.Defaults.MemoryPerGPU), 1<<62)
}

// writeDefaults adds to the job what withDefaults added to its resources.
func (p *Policy) writeDefaults(v *Verdict, asked, given *resources) {
	request := func(scope *Scope, name, value, rule string) {
		scope.Resources = strings.TrimPrefix(scope.Resources+","+name+"="+value, ",")
		v.addChange(rule, "-l "+name+"="+value)
	}
	if asked.runtime == notRequested && given.runtime != notRequested && !math.IsInf(given.runtime, 1) {
		request(&v.Job.Global, "h_rt", Time(given.runtime).String(), "defaults.runtime")
	}
	scope, memory := &v.Job.Global, given.memory.Master
	switch {
	case asked.memory.Master == notRequested && asked.memory.Slave != notRequested:
		scope = &v.Job.Master
	case asked.memory.Master == notRequested:
	case asked.memory.Slave == notRequested && p.MemoryPer == site.PerSlot && given.slots.most > 1:
		scope, memory = &v.Job.Slave, given.memory.Slave
	default:
		scope = nil
	}
	if scope != nil && v.Job.Reservation == "" && !math.IsInf(memory, 1) && memory != asked.complexMemory {
		rule := "defaults.memory"
		if p.memoryForCards(asked, asked.slots.least) > 0 {
			rule = "defaults.memory_per_gpu"
		}
		request(scope, p.MemoryComplex, Size(memory).request(), rule)
	}
	if p.Defaults.Rerun != nil && v.Job.Rerun == "" {
		v.Job.Rerun = "n"
		v.addChange("defaults.rerun", "-r n")
	}
	address := v.Job.User.Name + "@" + p.Defaults.MailDomain
	if p.Defaults.MailDomain != "" && v.Job.MailTo != address && p.wantsMailWithoutAddress(&v.Job) {
		v.Job.MailTo = address
		v.addChange("defaults.mail_domain", "-M "+address)
	}
}

// wantsMailWithoutAddress has to recognise user@submithost, which qsub sends when given no -M.
func (p *Policy) wantsMailWithoutAddress(job *Job) bool {
	if job.MailWhen == "" || job.MailWhen == "n" {
		return false
	}
	user, host, _ := strings.Cut(job.MailTo, "@")
	isSubmitHost := func(expression string) bool { return syntax.MatchFold(expression, host) }
	if user != job.User.Name || strings.Contains(host, ",") {
		return job.MailTo == ""
	}
	return !strings.Contains(host, ".") || slices.ContainsFunc(p.Defaults.SubmitHosts, isSubmitHost)
}
