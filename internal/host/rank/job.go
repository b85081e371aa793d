package rank

import (
	"fmt"
	"slices"
	"strconv"

	"gpusensor/gpu"
	"gpusensor/internal/host/hooks"
)

// Job is what a rank knows of its job on this host.
type Job struct {
	hooks.Own
	// Told is the rank's SGE_GPU. MPICH's launcher copies it, with CUDA_VISIBLE_DEVICES, from
	// the master host.
	Told List
	// InTask says that the rank was started through qrsh -inherit, as those on other hosts are.
	InTask bool
	// ReadDriver is called only for numbers in a list that the grant cannot explain.
	ReadDriver func() gpu.Snapshot
}

// OfJob returns the GPUs of the grant, or those of them that the user has left visible.
func OfJob(job Job, visible List) Supply {
	s := Supply{visible: visible, ofJob: job.Variables(job.Confined), job: job}
	for i, name := range job.Visible(job.Confined) {
		s.GPUs = append(s.GPUs, GPU{Name: name, NUMANode: job.Units[i].NUMANode})
	}
	if len(s.GPUs) == 0 || !visible.Set || job.isHooksOwn(visible) {
		return s
	}
	if job.InTask || job.wasToldOfOtherCards() {
		s.GPUs, s.Warning = job.translate(visible, s.GPUs)
	} else {
		s.GPUs, s.Warning = visible.choose(job.cards(visible))
	}
	return s
}

// isHooksOwn reports whether the list is what a hook, on any host, sets beside the rank's
// SGE_GPU: the same numbers or, in a cgroup, as many from 0.
func (j Job) isHooksOwn(visible List) bool {
	fromZero := make([]string, len(j.Told.entries()))
	for i := range fromZero {
		fromZero[i] = strconv.Itoa(i)
	}
	return j.Told.Set && visible == j.Told || len(fromZero) > 0 && slices.Equal(visible.entries(), fromZero)
}

func (j Job) wasToldOfOtherCards() bool {
	return j.Told.Set && !slices.Contains(j.Variables(j.Confined), "SGE_GPU="+j.Told.Text)
}

// translate reads a list that may have been made on the master host, and returns the
// corresponding ones of the granted GPUs.
func (j Job) translate(visible List, granted []GPU) ([]GPU, error) {
	if gpus, found := j.atSamePlaces(visible, granted); found {
		return gpus, nil
	}
	gpus, err := visible.choose(j.cards(visible))
	count := len(visible.entries())
	switch {
	case err != nil && count == len(j.Told.entries()):
		return granted, nil // all of the master's cards, as by their UUIDs
	case err != nil && len(gpus) == 0:
		gpus = granted[:min(count, len(granted))]
		return gpus, fmt.Errorf("%s does not fit the job's GPUs on this host, so its ranks share %s",
			visible, showing(gpus))
	}
	return gpus, err
}

// atSamePlaces reads an unconfined job's list, whose numbers are among those of SGE_GPU: the
// master's second card stands for this host's second.
func (j Job) atSamePlaces(visible List, granted []GPU) (gpus []GPU, found bool) {
	for _, entry := range visible.entries() {
		place := slices.Index(j.Told.entries(), entry)
		if j.Confined || place < 0 || place >= len(granted) {
			return nil, false
		}
		gpus = append(gpus, granted[place])
	}
	return gpus, true
}

// cards returns the granted cards, with CUDA's numbers if the list needs them.
func (j Job) cards(visible List) []card {
	var ofHost []card
	if j.UncertainIndices && !j.Confined && slices.ContainsFunc(visible.entries(), isNumber) {
		ofHost = cardsOfHost(j.ReadDriver())
	}
	cards := make([]card, len(j.Units))
	for i, unit := range j.Units {
		cards[i] = card{number: unit.Card, uuid: unit.ID, numaNode: unit.NUMANode}
		if j.Confined {
			cards[i].number = i
		} else if j.UncertainIndices {
			cards[i].number = slices.IndexFunc(ofHost, func(c card) bool { return c.uuid == unit.ID })
		}
	}
	return cards
}
