package setup

import (
	"slices"

	"gpusensor/internal/gridengine/cluster"
)

// editQueue adds a step that sets some entries of a queue, unless it has them, and reports whether
// it did. The state then has the queue as it will be. The step is not recorded.
func (s *state) editQueue(p *plan, say, name string, entries cluster.Object) bool {
	at := slices.IndexFunc(s.Queues, func(queue cluster.Object) bool { return queue.Get("qname") == name })
	after := s.Queues[at]
	for _, entry := range entries {
		after = after.With(entry.Name, entry.Value)
	}
	changes := diff(queueKind, name, s.Queues[at], after)
	if changes != nil {
		s.Queues[at] = after
		p.changeUnrecorded(say, changes...)
	}
	return changes != nil
}

// addCopy adds a step that makes a queue from its parent, with some entries changed.
func (s *state) addCopy(p *plan, say, name, parent string, entries cluster.Object) {
	made := Change{Address{Kind: queueKind, Object: name}, "", copyOf + parent}
	changes := append([]Change{made}, diff(queueKind, name, nil, entries)...)
	s.Queues = append(s.Queues, patch(s.Queue(parent), changes).With("qname", name))
	p.changeUnrecorded(say, changes...)
	p.alsoRecord(made)
}
