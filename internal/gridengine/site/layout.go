package site

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/cluster"
)

// ShareCount is the count of memory on shared cards.
var ShareCount = Count{Name: "gpu_mem", Share: true}

// ProfileCount returns the count of a MIG profile. Grid Engine would take a + or - in its name
// for arithmetic.
func ProfileCount(profile string) Count {
	return Count{Name: "mig." + strings.NewReplacer("+", "_", "-", "_", "/", "_").Replace(profile), Profile: profile}
}

// Layout is how a host's cards are handed out, beyond whole ones from a single pool.
type Layout struct {
	// Cards is the number that the host had when this was made.
	Cards int `json:"cards,omitempty"`
	// HasMIG says that the host's MIG instances are handed out, and Instances how many of each profile setup found.
	HasMIG    bool           `json:"has_mig,omitempty"`
	Instances map[string]int `json:"instances,omitempty"`
	// ClosedToMIG are the host's queues whose jobs could not be given just an instance, or none of their model.
	ClosedToMIG []string `json:"closed_to_mig,omitempty"`
	// Models has a queue for each model of a host that has several.
	Models []ModelQueue `json:"models,omitempty"`
	// Shares are the cards that are set aside for sharing.
	Shares []SharedCard `json:"shares,omitempty"`
}

// ModelQueue is the queue whose instance on a host has the whole cards of one model.
type ModelQueue struct {
	Queue string `json:"queue"`
	// Label is a short form of the model for names, such as h100.
	Label string `json:"label"`
	Kind  Kind   `json:"kind"`
	Cards int    `json:"cards"`
}

// SharedCard is a card whose memory is handed out in shares, through a queue of its own.
type SharedCard struct {
	Queue string `json:"queue"`
	// Card is its index. The UUID, where it is known, outlasts the loss of a card before it.
	Card int    `json:"card"`
	UUID string `json:"uuid,omitempty"`
	// Bytes is what the shares may add up to.
	Bytes uint64 `json:"bytes"`
}

// Label names the card in the names of its queue and its load value.
func (c SharedCard) Label() string { return fmt.Sprint("share", c.Card) }

// IsProfileName reports whether a complex is named as ProfileCount would.
func IsProfileName(name string) bool {
	return strings.HasPrefix(name, "mig.") && profileName().MatchString(name)
}

var profileName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^mig\.(\d+c\.)?\d+g\.\d+gb[\w.]*$`)
})

// Queues returns those of the models and of the shared cards.
func (l Layout) Queues() (queues []string) {
	for _, model := range l.Models {
		queues = append(queues, model.Queue)
	}
	for _, card := range l.Shares {
		queues = append(queues, card.Queue)
	}
	return queues
}

// ModelIn returns the model whose cards a queue has on the host.
func (l Layout) ModelIn(queue string) (ModelQueue, bool) {
	if i := slices.IndexFunc(l.Models, func(m ModelQueue) bool { return m.Queue == queue }); i >= 0 {
		return l.Models[i], true
	}
	return ModelQueue{}, false
}

// IsZero reports whether the host has only whole cards in one pool.
func (l Layout) IsZero() bool { return !l.HasMIG && l.Models == nil && l.Shares == nil }

// IsShared reports whether the card at this index is set aside for sharing.
func (l Layout) IsShared(card int) bool {
	return slices.ContainsFunc(l.Shares, func(c SharedCard) bool { return c.Card == card })
}

// SharesThrough reports whether the queue is that of a shared card.
func (l Layout) SharesThrough(queue string) bool {
	return slices.ContainsFunc(l.Shares, func(c SharedCard) bool { return c.Queue == queue })
}

// LayoutOf returns a host's layout, by its name with or without the domain.
func (s Site) LayoutOf(host string) Layout {
	if layout, found := s.Layouts[host]; found {
		return layout
	}
	for name, layout := range s.Layouts {
		if cluster.SameHost(name, host) {
			return layout
		}
	}
	return Layout{}
}

// CapacityIn returns how much of a count the layout gives to the queue of a model or a shared card.
func (s Site) CapacityIn(layout Layout, queue, count string) (capacity float64, found bool) {
	if model, found := layout.ModelIn(queue); found && count == s.Main().Name {
		return float64(model.Cards), true
	}
	for _, card := range layout.Shares {
		if card.Queue == queue && count == ShareCount.Name {
			return float64(card.Bytes), true
		}
	}
	return 0, false
}

// OnlyFor returns the site without what concerns only other hosts.
func (s Site) OnlyFor(host string) Site {
	if s.Layouts != nil {
		s.Layouts = map[string]Layout{host: s.LayoutOf(host)}
	}
	own := s.ShepherdOf(host)
	if s.Shepherds, s.Silent = nil, nil; own != "" {
		s.Shepherds = map[string]string{host: own}
	}
	isOther := func(name string) bool { return !cluster.SameHost(name, host) }
	s.QuotaHosts = slices.DeleteFunc(slices.Clone(s.QuotaHosts), isOther)
	s.ConfiningHosts = slices.DeleteFunc(slices.Clone(s.ConfiningHosts), isOther)
	return s
}

// CopyName returns the name for a copy of a queue: gpu.h100.q for gpu.q and the label h100.
func CopyName(queue, label string) string {
	if stem, hasSuffix := strings.CutSuffix(queue, ".q"); hasSuffix {
		return stem + "." + label + ".q"
	}
	return queue + "." + label
}

// FamilyPattern returns what -q needs to reach a queue and its copies.
func FamilyPattern(queue string) string { return queue + "," + CopyName(queue, "*") }

// CopiesOf returns the queues that setup has added beside this one, for its models and shared cards.
func (s Site) CopiesOf(queue string) (copies []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Parents)) {
		if s.Parents[name] == queue {
			copies = append(copies, name)
		}
	}
	return copies
}
