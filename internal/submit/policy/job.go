package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/qconf"
)

// User is who submits.
type User struct {
	Name, Group string
	// OtherGroups, unless nil, returns the user's other groups. It is called only when a rule needs them.
	OtherGroups func(user string) []string
}

func (u User) isAllowedBy(l *Limits) bool {
	if l.Users == nil && l.Groups == nil || slices.Contains(l.Users, u.Name) || slices.Contains(l.Groups, u.Group) {
		return true
	}
	return l.Groups != nil && u.OtherGroups != nil &&
		slices.ContainsFunc(u.OtherGroups(u.Name), func(group string) bool { return slices.Contains(l.Groups, group) })
}

// Job is a submitted job, in Grid Engine's own spelling. What the job does not set is empty.
type Job struct {
	User                 User
	Project, Reservation string
	Rerun                string
	MailWhen, MailTo     string
	// Reserve is its -R, and SoftResources and SoftQueues the lists of its soft -l and -q.
	Reserve, SoftResources, SoftQueues string
	// Environment is the job's -pe.
	Environment        string
	MinSlots, MaxSlots int
	// Master and Slave hold what applies to only those tasks of a parallel job.
	Global, Master, Slave Scope
	// Scoped says that the job names queues by scope. Grid Engine then refuses a plain -q beside them.
	Scoped bool
	// DefaultOf, unless nil, returns a complex's own default. It is called only when a rule needs that.
	DefaultOf func(name string) float64
	// Definition, unless nil, looks a complex up by its name or shortcut. It is zero if that fails.
	Definition func(name string) qconf.Complex
	// LacksComplexes, unless nil, reports whether Definition fails for want of a reading.
	LacksComplexes func() bool
	// Rules, unless nil, returns the allocation rule of each parallel environment, or nil if they
	// cannot be read. It is called only for a parallel job with GPUs.
	Rules func() cluster.AllocationRules
	// Queues, unless nil, returns those of the cluster, or nil if they cannot be read.
	Queues func() []Queue
	// Interactive says that it comes from qrsh, qlogin or qsh.
	Interactive bool
	// IsArray says that it has several tasks.
	IsArray bool
	// HasBudget says that one is in force for its owner or its project.
	HasBudget bool
	// AtClient says that the server JSV is still to see the job.
	AtClient bool
}

// Requests returns the lists of its hard -l, by [site.Scope].
func (job *Job) Requests() [3]string {
	return [...]string{
		site.AllTasks: job.Global.Resources, site.MasterTask: job.Master.Resources, site.SlaveTasks: job.Slave.Resources,
	}
}

// Scope has the lists of a job's hard -l and -q.
type Scope struct{ Resources, Queues string }

// QueueList returns the items of its -q, or nil if it has none.
func (s Scope) QueueList() []string {
	if s.Queues == "" {
		return nil
	}
	return strings.Split(s.Queues, ",")
}

// notRequested is the amount of what a job does not request.
const notRequested = -1

func nothingOf(per site.Per) site.Demand {
	return site.Demand{Per: per, Master: notRequested, Slave: notRequested}
}

// fillIn gives a default to the tasks that request nothing. Unless the charge is for each slot, a
// request for the master task stands for the whole job.
func fillIn(d *site.Demand, standard func() float64) {
	if d.Slave == notRequested && (d.Per == site.PerSlot || d.Master == notRequested) {
		d.Slave = standard()
	}
	if d.Master == notRequested {
		d.Master = standard()
	}
	d.Slave = max(d.Slave, 0)
}

// resources is what a job asks for, in numbers.
type resources struct {
	user   User
	memory site.Demand
	gpus   []countRequest
	// slotsAreCards says that the job is for a queue in which they are.
	slotsAreCards bool
	// exclusive says that it may have its hosts to itself.
	exclusive bool
	// rule is the allocation rule, where that makes a difference to its GPUs. It is empty if it may be any.
	rule                 cluster.AllocationRule
	runtime, softRuntime float64
	// cards is the kind of cards that it asks for, in any scope.
	cards site.Request
	// complexMemory is the memory complex's own default, where that stands in for the policy's.
	complexMemory float64
	// queueName is the expression of -l qname, if that is for all tasks.
	queueName string
	slots     slotRange
}

// memoryAt returns what the job is charged with that many slots on one host.
func (d *resources) memoryAt(slots int) float64 {
	return d.memory.Charge(site.Place{Slots: slots, Master: true})
}

// slotRange is the least and the most slots, both included.
type slotRange struct{ least, most int }

// builtinShortcut expands the shortcuts of Grid Engine's own complexes that a rule can concern.
func builtinShortcut(name string) string {
	switch name {
	case "mf":
		return "mem_free"
	case "mt":
		return "mem_total"
	case "vf":
		return "virtual_free"
	case "vt":
		return "virtual_total"
	case "mfree":
		return "m_mem_free"
	case "q":
		return "qname"
	}
	return name
}

func (p *Policy) fullName(name string) string {
	for i := range p.site.Counts {
		if count := &p.site.Counts[i]; count.Shortcut == name && name != "" {
			return count.Name
		}
	}
	return cmp.Or(p.Shortcuts[name], builtinShortcut(name))
}

func (p *Policy) resourcesOf(job *Job) (resources, error) {
	d := resources{user: job.User, memory: nothingOf(p.MemoryPer), runtime: notRequested, rule: cluster.OnOneHost}
	d.slots.least = max(job.MinSlots, 1)
	d.slots.most = max(job.MaxSlots, d.slots.least)
	p.initGPUs(&d, job)
	var firstError error
	for scope, list := range job.Requests() {
		for item := range strings.SplitSeq(list, ",") {
			name, value, _ := strings.Cut(item, "=")
			if err := p.addRequest(&d, site.Scope(scope), p.fullName(name), value); err != nil {
				firstError = cmp.Or(firstError, fmt.Errorf("-l %.40s: %w", name, err))
			}
		}
	}
	p.addComplexDefaults(&d, job)
	d.chargeEachExclusiveHost()
	d.findRule(job)
	return d, firstError
}

// addComplexDefaults adds what Grid Engine itself will charge for what the job does not request.
func (p *Policy) addComplexDefaults(d *resources, job *Job) {
	defaultOf := func(name string) float64 {
		hasLimits := p.Queues != nil || p.Tiers != nil || p.Reservations != nil || p.interactive != nil
		if job.DefaultOf == nil || !hasLimits && p.AtOnce.isZero() {
			return 0
		}
		return job.DefaultOf(name)
	}
	for i := range d.gpus {
		fillIn(&d.gpus[i].Demand, func() float64 { return defaultOf(d.gpus[i].count.Name) })
	}
	if p.Defaults.Memory == 0 && (d.memory.Master == notRequested || d.memory.Slave == notRequested) {
		d.complexMemory = defaultOf(p.fullName(p.MemoryComplex))
	}
}

// addRequest reads one item of -l. Within a scope the last of a name counts, as in Grid Engine.
func (p *Policy) addRequest(d *resources, scope site.Scope, name, value string) (err error) {
	var n float64
	set := func(a *site.Demand) {
		if scope != site.SlaveTasks {
			a.Master = n
		} else if a.Per != site.PerSlot {
			a.Master = max(a.Master, n)
		}
		if scope != site.MasterTask {
			a.Slave = n
		}
	}
	if i := slices.IndexFunc(d.gpus, func(g countRequest) bool { return g.count.Name == name }); i >= 0 {
		n, err = d.gpus[i].read(value, d.slots)
		set(&d.gpus[i].Demand)
		return err
	}
	switch name {
	case attribute.WholeHost:
		n, err = site.Amount(value)
		d.exclusive = d.exclusive || site.MayTakeHosts(n)
	case p.fullName(p.MemoryComplex):
		n, err = unlimitedIfZero(syntax.Number(value))
		set(&d.memory)
	case "h_rt":
		n, err = unlimitedIfZero(syntax.Seconds(value))
		if scope == site.AllTasks || n > d.runtime {
			d.runtime = n
		}
	case "s_rt":
		d.softRuntime, err = syntax.Seconds(value)
	case "qname":
		if scope == site.AllTasks {
			d.queueName = value
		}
	default:
		err = d.cards.Add(p.site, name, value)
	}
	return err
}

// unlimitedIfZero reads 0 as Grid Engine does: as no limit, not as a small request.
func unlimitedIfZero(n float64, err error) (float64, error) {
	if n == 0 {
		return math.Inf(1), err
	}
	return n, err
}
