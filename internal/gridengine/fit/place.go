package fit

import (
	"cmp"
	"math"
	"slices"

	"gpusensor/internal/gridengine/site"
)

// Place returns the instances on which a part of the job could run, and how many of its slots fit
// on them together.
func (f *Fit) Place(rule int, instances []*Instance) (usable []*Instance, slots int) {
	usable = make([]*Instance, 0, len(instances))
	for onHost := range byHost(instances) {
		before := len(usable)
		release(onHost)
		for _, s := range onHost {
			if s.room() > 0 && (f.FewestSlots > 1 || s.takesMaster()) {
				usable = append(usable, s)
			}
		}
		here, holdsAll := usable[before:], rule == f.FewestSlots
		if fill(here, max(rule, 1)) < rule || holdsAll && !slices.ContainsFunc(here, (*Instance).takesMaster) {
			usable = usable[:before]
		}
	}
	if !slices.ContainsFunc(usable, (*Instance).takesMaster) {
		return usable, 0
	}
	release(usable)
	for onHost := range byHost(usable) {
		if slots >= f.FewestSlots {
			break
		}
		if rule == AnyNumber {
			slots += fill(onHost, f.FewestSlots-slots)
		} else if fill(onHost, rule) == rule {
			slots += rule
		}
	}
	return usable, slots
}

// KeepsRoomForMaster reports whether the master task is sure to get one of the instances that Place
// returned. The scheduler does not go back on a slot: where only some of a host's queues can take
// the master, it may first give all that the host has left to other tasks in the rest, or all that
// the job is to have there if that is one of several with a fixed number.
func (f *Fit) KeepsRoomForMaster(rule int, usable []*Instance) bool {
	for onHost := range byHost(usable) {
		release(onHost)
		others := slices.DeleteFunc(slices.Clone(onHost), (*Instance).takesMaster)
		if rule != AnyNumber && rule < f.FewestSlots && len(others) > 0 {
			continue
		}
		fill(others, cmp.Or(rule, f.FewestSlots)-1)
		if slices.ContainsFunc(onHost, func(s *Instance) bool { return s.takesMaster() && s.room() > 0 }) {
			return true
		}
	}
	return false
}

func release(instances []*Instance) {
	for _, s := range instances {
		for _, l := range s.limits {
			l.taken = 0
		}
	}
}

// fill takes up to that many slots on the instances, and returns how many it got.
func fill(instances []*Instance, wanted int) (got int) {
	for _, s := range instances {
		slots := min(s.room(), wanted-got)
		got += slots
		for _, l := range s.limits {
			if l.IsPerSlot() {
				l.taken += float64(slots) * l.Resource.Amount
			}
		}
	}
	return got
}

// IsPerSlot reports whether each of the job's slots takes from the limit.
func (l *Limit) IsPerSlot() bool { return l.Resource.Per == site.PerSlot && !l.Each }

// times returns how often the resource fits into what is left.
func (l *Limit) times() int {
	return int(max(min((l.Left-l.taken)/l.Resource.Amount*(1+printedTo(l.Resource.Type)), math.MaxInt32), 0))
}

// room returns how many more slots the instance can take.
func (s *Instance) room() int {
	room := math.MaxInt32
	for _, l := range s.limits {
		if times := l.times(); l.IsPerSlot() || times == 0 && l.Resource.Per != site.PerJob {
			room = min(room, times)
		}
	}
	return room
}

func (s *Instance) takesMaster() bool {
	isShort := func(l *Limit) bool { return l.Resource.Per == site.PerJob && l.times() == 0 }
	return !s.barsMaster && !slices.ContainsFunc(s.limits, isShort)
}
