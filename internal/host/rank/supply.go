package rank

import (
	"slices"
	"strconv"
	"strings"
)

// GPU is a card that the ranks may use.
type GPU struct {
	// Name is what CUDA_VISIBLE_DEVICES calls it.
	Name string
	// NUMANode is -1 when unknown.
	NUMANode int
}

// Supply is the GPUs that the ranks on this host share out.
type Supply struct {
	GPUs []GPU
	// Warning, unless nil, says why they may not be those that the user expects.
	Warning error
	// visible is CUDA_VISIBLE_DEVICES as it was found.
	visible List
	// ofJob has the job's variables on this host, as NAME=value. It is nil outside a job.
	ofJob []string
	// job is zero unless it has a grant on this host.
	job Job
}

// HostNumber returns what an administrator would call one of the GPUs.
func (s Supply) HostNumber(g GPU) string {
	isIt := func(c card) bool { return g.Name == strconv.Itoa(c.number) || strings.HasPrefix(c.uuid, g.Name) }
	if i := slices.IndexFunc(s.job.cards(List{Text: g.Name}), isIt); i >= 0 {
		return strconv.Itoa(s.job.Units[i].Card)
	}
	return g.Name
}

// Narrowed returns the variables to set, in order and as NAME=value, for a rank to see only its share.
func (s Supply) Narrowed(share []GPU) []string {
	switch {
	case s.ofJob != nil:
		return s.Corrected(share)
	case len(share) == 0:
		return nil
	case s.visible.Set:
		return []string{showing(share)}
	}
	// Numbers that were not the user's own are in NVML's order.
	return []string{"CUDA_DEVICE_ORDER=PCI_BUS_ID", showing(share)}
}

// Corrected is Narrowed for a rank that already sees the GPUs that it should, unless its
// variables were made for another host of a job.
func (s Supply) Corrected(gpus []GPU) []string {
	if s.ofJob == nil {
		return nil
	} else if len(gpus) == 0 && len(s.visible.entries()) == 0 {
		// The user's own word for none, such as -1, stays.
		return append(slices.Clone(s.ofJob), visibleVariable+"="+s.visible.Text)
	}
	return append(slices.Clone(s.ofJob), showing(gpus))
}

func showing(gpus []GPU) string {
	names := make([]string, len(gpus))
	for i, card := range gpus {
		names[i] = card.Name
	}
	return visibleVariable + "=" + strings.Join(names, ",")
}
