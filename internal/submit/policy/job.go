package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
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
	MinSlots, MaxSlots   int
	// Master and Slave hold what applies to only those tasks of a parallel job.
	Global, Master, Slave Scope
	// Scoped says that the job names queues by scope. Grid Engine then refuses a plain -q beside them.
	Scoped bool
	// DefaultOf, unless nil, returns a complex's own default. It is called only when a rule needs that.
	DefaultOf func(name string) float64
}

// Scope has the lists of a job's hard -l and -q.
type Scope struct{ Resources, Queues string }

// notRequested is the amount of what a job does not request.
const notRequested = -1

// amount is a request for the master task and for each other slot.
type amount struct{ master, slave float64 }

func (a amount) total(per site.Per, slots int) float64 {
	if per == site.PerJob || slots == 1 {
		return a.master
	}
	return a.master + a.slave*float64(slots-1)
}

// demand is what a job asks for, in numbers.
type demand struct {
	user                 User
	memory, gpus         amount
	runtime, softRuntime float64
	// cards is the kind of cards that it asks for, in any scope.
	cards site.Request
	// complexMemory is the memory complex's own default, where that stands in for the policy's.
	complexMemory float64
	// queueName is the expression of -l qname, if that is for all tasks.
	queueName string
	slots     slotRange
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
	return cmp.Or(p.Shortcuts[name], builtinShortcut(name))
}

func (p *Policy) demandOf(job *Job) (demand, error) {
	d := demand{user: job.User, memory: amount{notRequested, notRequested}, gpus: amount{notRequested, notRequested}, runtime: notRequested}
	d.slots.least = max(job.MinSlots, 1)
	d.slots.most = max(job.MaxSlots, d.slots.least)
	var firstError error
	lists := [...]string{site.AllTasks: job.Global.Resources, site.MasterTask: job.Master.Resources, site.SlaveTasks: job.Slave.Resources}
	for scope, list := range lists {
		for item := range strings.SplitSeq(list, ",") {
			name, value, _ := strings.Cut(item, "=")
			if err := p.addRequest(&d, site.Scope(scope), p.fullName(name), value); err != nil {
				firstError = cmp.Or(firstError, fmt.Errorf("-l %.40s: %w", name, err))
			}
		}
	}
	p.addComplexDefaults(&d, job)
	return d, firstError
}

// addComplexDefaults adds what Grid Engine itself will charge for what the job does not request.
func (p *Policy) addComplexDefaults(d *demand, job *Job) {
	defaultOf := func(name string) float64 {
		if job.DefaultOf == nil || p.Queues == nil && p.Tiers == nil && p.Reservations == nil {
			return 0
		}
		return job.DefaultOf(name)
	}
	for _, gpus := range []*float64{&d.gpus.master, &d.gpus.slave} {
		if *gpus == notRequested {
			*gpus = defaultOf(p.site.Count.Name)
		}
	}
	if p.Defaults.Memory == 0 && (d.memory.master == notRequested || d.memory.slave == notRequested) {
		d.complexMemory = defaultOf(p.fullName(p.MemoryComplex))
	}
}

// addRequest reads one item of -l. Within a scope the last of a name counts, as in Grid Engine.
func (p *Policy) addRequest(d *demand, scope site.Scope, name, value string) (err error) {
	var n float64
	set := func(a *amount, per site.Per) {
		if scope != site.SlaveTasks {
			a.master = n
		} else if per == site.PerJob {
			a.master = max(a.master, n)
		}
		if scope != site.MasterTask {
			a.slave = n
		}
	}
	switch name {
	case p.site.Count.Name:
		n, err = site.Amount(value)
		if err != nil || n != math.Trunc(n) || n > math.MaxInt32 {
			suggested := min(max(math.Ceil(n), 1), 8)
			return fmt.Errorf("a GPU count is a whole number, and this job asks for %.40q. Try -l %s=%.0f", value, name, suggested)
		}
		set(&d.gpus, p.GPUsPer)
	case p.fullName(p.MemoryComplex):
		n, err = unlimitedIfZero(syntax.Number(value))
		set(&d.memory, p.MemoryPer)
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
