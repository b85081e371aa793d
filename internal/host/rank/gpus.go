package rank

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/host/hooks"
)

// GPU is a card that the ranks may use.
type GPU struct {
	// Name is what CUDA_VISIBLE_DEVICES calls it.
	Name string
	// NUMANode is -1 when unknown.
	NUMANode int
}

// Visible is the value of CUDA_VISIBLE_DEVICES; nil when that is not set.
type Visible []string

// ParseVisible takes what os.LookupEnv returns.
func ParseVisible(value string, set bool) Visible {
	if !set {
		return nil
	}
	return append(Visible{}, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
}

// OfJob returns the GPUs of the grant, or those of them that the job has made visible. A
// list with other names was made for another host, and is ignored.
func OfJob(own hooks.Own, visible Visible) []GPU {
	names := own.Visible(own.Confined)
	if visible == nil || slices.ContainsFunc(visible, func(name string) bool { return !slices.Contains(names, name) }) {
		visible = names
	}
	gpus := make([]GPU, len(visible))
	for i, name := range visible {
		gpus[i] = GPU{Name: name, NUMANode: own.Units[slices.Index(names, name)].NUMANode}
	}
	return gpus
}

// OfHost returns the visible GPUs, or all. With an error from the driver it still returns
// the visible ones, whose NUMA nodes are then unknown.
func OfHost(snapshot gpu.Snapshot, visible Visible) (gpus []GPU, err error) {
	if snapshot.Fault.Code != 0 && !driver.Absent(snapshot) {
		err = errors.New(snapshot.Fault.Text)
	}
	units := grant.WholeCards(snapshot.Devices, "")
	for _, unit := range units {
		if visible == nil && snapshot.Devices[unit.Card].Lost.Code == 0 {
			gpus = append(gpus, GPU{Name: strconv.Itoa(unit.Card), NUMANode: unit.NUMANode})
		}
	}
	for _, name := range visible {
		card := GPU{Name: name, NUMANode: -1}
		if named := grant.Identify(units, []string{name}); named != nil && !strings.HasPrefix(name, "MIG-") {
			card.NUMANode = named[0].NUMANode
		}
		gpus = append(gpus, card)
	}
	return gpus, err
}

// Share returns the GPUs of one of count ranks. Neighbouring ranks share one when there are
// too few. With byRank it is instead the GPU that a program picks by its rank.
func Share(gpus []GPU, index, count int, byRank bool) []GPU {
	if len(gpus) == 0 {
		return nil
	} else if byRank && count > 1 {
		return []GPU{gpus[index%len(gpus)]}
	}
	first := index * len(gpus) / count
	return gpus[first:max(first+1, (index+1)*len(gpus)/count)]
}

// Nodes returns the NUMA nodes of each rank's Share.
func Nodes(gpus []GPU, count int, byRank bool) [][]int {
	nodes := make([][]int, count)
	for index := range nodes {
		for _, card := range Share(gpus, index, count, byRank) {
			nodes[index] = append(nodes[index], card.NUMANode)
		}
	}
	return nodes
}
