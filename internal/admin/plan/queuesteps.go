package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/text"
)

// queueSteps never lets two queues hand out the same card: copies go first, and come last.
func (d *differ) queueSteps(changes []Change) (steps []Step) {
	ofInstances, ofCopies := split(changes, func(c Change) bool { return c.Kind == InstanceKind })
	removed, ofCopies := split(ofCopies, func(c Change) bool { return c.Entry == "" && c.After == "" })
	for _, c := range removed {
		steps = append(steps, recordedStep("remove the queue "+c.Object, c))
	}
	for _, queue := range d.state.Queues {
		steps = append(steps, d.instanceSteps(queue, ByObject(ofInstances))...)
	}
	for _, ofCopy := range ByObject(ofCopies) {
		steps = append(steps, d.copySteps(ofCopy)...)
	}
	return steps
}

// instanceSteps writes the changes of a queue's instances as its overrides for their hosts.
func (d *differ) instanceSteps(queue cluster.Object, byInstance [][]Change) []Step {
	name := queue.Get("qname")
	before, _ := queue.Lookup(complexValues)
	standard, overrides := cluster.Overrides(before)
	instances := sync.OnceValue(d.state.instancesByName)
	var step Step
	var parts []string
	for _, changes := range byInstance {
		if !strings.HasPrefix(changes[0].Object, name+"@") {
			continue
		}
		instance := instances()[changes[0].Object]
		values := Patch(instance.Values(), changes).Assignments()
		parts = append(parts, cmp.Or(values, "NONE")+" on "+instance.Host)
		step.Recorded = append(step.Recorded, changes...)

		// An override takes the place of all of the queue's values. The record has those that it hid.
		target, whole := overrideFor(overrides, instance.Host), Address{Kind: InstanceKind, Object: instance.Name()}
		_, hadOverride := overrides.Lookup(target)
		overrides = overrides.With(target, values)
		if !hadOverride {
			step.Recorded = append(step.Recorded, Change{whole, "", "[" + instance.Values().Assignments() + "]"})
		} else if d.state.Record.hasLeft(whole, "["+values+"]") {
			overrides = overrides.Without(target)
			step.Recorded = append(step.Recorded, Change{whole, "[" + values + "]", ""})
		}
	}
	if parts == nil {
		return nil
	}
	step.Summary = "set the complex_values of " + name + " to " + text.Some(parts)
	after := cluster.WithOverrides(standard, overrides)
	step.Changes = []Change{{Address{QueueKind, name, complexValues}, before, after}}
	return []Step{step}
}

// copySteps adds or changes one copy. The record needs only that setup has added it.
func (d *differ) copySteps(changes []Change) (steps []Step) {
	name := changes[0].Object
	parent := d.Site.Parents[name]
	hooks, changes := split(changes, Change.IsHook)
	restored, ofHosts := split(changes, func(c Change) bool { return c.Entry == initialState })
	from := d.state.Queue(name)
	if from == nil {
		from = d.state.Queue(parent)
	}
	after := Patch(from, changes)

	// A new instance starts as that of the parent is now, whatever their initial_state: somebody has
	// closed or opened that host.
	joining := without(cluster.SplitList(after.Get("hostlist")), cluster.SplitList(d.state.Queue(name).Get("hostlist")))
	where, setting := Address{QueueKind, name, initialState}, after.Get(initialState)
	temporary, summary := d.initialStateLikeParent(name, joining, setting)
	if temporary != setting {
		write, meanwhile := d.copyHostsStep(after, ofHosts), Change{where, from.Get(initialState), temporary}
		write.Changes, write.Recorded = append(write.Changes, meanwhile), append(write.Recorded, meanwhile)
		steps = []Step{write, recordedStep(summary, Change{where, temporary, setting})}
	} else {
		if restored != nil {
			steps = append(steps, recordedStep("give "+name+" back the initial_state "+setting, restored...))
		}
		if ofHosts != nil {
			steps = append(steps, d.copyHostsStep(after, ofHosts))
		}
	}
	if hooks != nil {
		steps = append(steps, Step{Summary: "give " + name + " the hooks of " + parent, Changes: hooks})
	}
	return steps
}

// copyHostsStep writes a copy with its hosts and their values, given the copy as it will be.
func (d *differ) copyHostsStep(after cluster.Object, changes []Change) Step {
	name, hosts := changes[0].Object, cluster.SplitList(after.Get("hostlist"))
	_, overrides := cluster.Overrides(after.Get(complexValues))
	var parts []string
	for _, host := range hosts {
		parts = append(parts, overrides.Get(host)+" on "+host)
	}
	step := Step{Summary: fmt.Sprintf("let %s have %s", name, text.Some(parts)), Changes: changes}
	if made, isNew := OfWhole(changes); isNew {
		step.Summary = fmt.Sprintf("add the queue %s, %s, with %s", name, made.After, text.Some(parts))
		step.Recorded = []Change{made}
	} else if leaving := without(cluster.SplitList(d.state.Queue(name).Get("hostlist")), hosts); leaving != nil {
		step.Summary = fmt.Sprintf("take %s off %s, and let it have %s", name, text.Some(leaving), text.Some(parts))
	}
	return step
}

// initialStateLikeParent returns the setting with which a copy starts on new hosts as its parent is there.
func (d *differ) initialStateLikeParent(name string, hosts []string, setting string) (temporary, summary string) {
	parent := d.Site.Parents[name]
	standard, overrides := cluster.Overrides(setting)
	hostsIn := map[string][]string{}
	for _, instance := range d.state.QueueInstances() {
		state := "enabled"
		if strings.Contains(instance.State, "d") {
			state = "disabled"
		}
		mayDiffer := state == "disabled" || strings.Contains(setting, "disabled")
		if mayDiffer && instance.Queue == parent && slices.Contains(hosts, instance.Host) {
			hostsIn[state] = append(hostsIn[state], instance.Host)
			overrides = overrides.With(overrideFor(overrides, instance.Host), state)
		}
	}
	if len(hostsIn) == 0 {
		return setting, ""
	}
	summary = fmt.Sprintf("leave %s enabled on %s, as %s is, whatever its initial_state",
		name, text.Some(hostsIn["enabled"]), parent)
	if disabled := hostsIn["disabled"]; disabled != nil {
		summary = fmt.Sprintf("leave %s disabled on %s, as %s is, until qmod -e", name, text.Some(disabled), parent)
	}
	return cluster.WithOverrides(standard, overrides), summary
}
