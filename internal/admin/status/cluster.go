package status

import (
	"cmp"
	"slices"

	"gpusensor/internal/gridengine/model"
)

// Cluster is the JSON of "gpusensor status --cluster".
type Cluster struct {
	Version int           `json:"version"`
	Hosts   []ClusterHost `json:"hosts"`
	Totals
}

// Totals sum up the hosts: their whole cards by model, their instances by profile, and their shared memory.
type Totals struct {
	Models      []Total `json:"models"`
	Instances   []Total `json:"instances,omitempty"`
	Shares      []Total `json:"shares,omitempty"`
	WaitingJobs int     `json:"waiting_jobs"`
}

// Counts are cards, instances or bytes, by what can be done with them. What goes bad under a job
// is both InUse and Unusable. Stranded is the part of Free beside which no job has room.
type Counts struct {
	Free     int `json:"free"`
	InUse    int `json:"in_use"`
	Unusable int `json:"unusable"`
	Stranded int `json:"stranded"`
}

func (c Counts) plus(other Counts) Counts {
	return Counts{c.Free + other.Free, c.InUse + other.InUse, c.Unusable + other.Unusable, c.Stranded + other.Stranded}
}

// KindCounts is what a host has of one kind: whole cards of a Model, or what jobs ask for by the complex Request.
type KindCounts struct {
	Model   string `json:"model,omitempty"`
	Request string `json:"request,omitempty"`
	// Card is the index of a shared card.
	Card        *int   `json:"index,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	Counts
}

// ClusterHost is a host that has GPUs, or is meant to. Its own KindCounts are of all its whole cards.
type ClusterHost struct {
	Host string `json:"host"`
	KindCounts
	// Note says why a host's GPUs are not on offer.
	Note string `json:"note,omitempty"`
	// Slow counts its cards that are slow.
	Slow int `json:"slow,omitempty"`
	// Lacks is the complex that stranded cards have too little of beside them: slots, or one for memory.
	Lacks string `json:"lacks,omitempty"`
	// Models divide the whole cards of a host that has several models.
	Models    []KindCounts `json:"models,omitempty"`
	Instances []KindCounts `json:"instances,omitempty"`
	Shares    []KindCounts `json:"shares,omitempty"`
}

// Total is the sum of the pools that have one Model or one Request.
type Total struct {
	Model   string `json:"model,omitempty"`
	Request string `json:"request,omitempty"`
	Hosts   int    `json:"hosts"`
	Counts
}

// OfCluster returns the sums for each host, and their totals. It needs the Jobs and the Supplies.
func OfCluster(c *model.Cluster) (Cluster, error) {
	view := Cluster{Version: 1, Hosts: []ClusterHost{}, Totals: Totals{Models: []Total{}}}
	for i := range c.Supplies {
		host := counter{c, c.Host(&c.Supplies[i])}.host()
		hasPools := host.Counts != (Counts{}) || len(host.Models)+len(host.Instances)+len(host.Shares) > 0
		if c.Supplies[i].Cards == 0 && !hasPools {
			continue
		}
		view.Hosts = append(view.Hosts, host)
		view.Models = addUp(view.Models, host.wholeCards())
		view.Instances = addUp(view.Instances, host.Instances)
		view.Shares = addUp(view.Shares, host.Shares)
	}
	waiting := map[int]bool{}
	for _, row := range c.Jobs {
		if row.Waits() && row.AsksForGPUs(c.Site) {
			waiting[row.Number] = true
		}
	}
	view.WaitingJobs = len(waiting)
	return view, c.Faults.Err()
}

// pools returns that of all whole cards, and those of the parts.
func (h ClusterHost) pools() []KindCounts {
	return slices.Concat([]KindCounts{h.KindCounts}, h.Instances, h.Shares)
}

// wholeCards returns a pool for each model, and none for a host that hands out only parts.
func (h ClusterHost) wholeCards() []KindCounts {
	if h.Models != nil || h.Counts == (Counts{}) && len(h.Instances)+len(h.Shares) > 0 {
		return h.Models
	}
	return []KindCounts{h.KindCounts}
}

// addUp adds the pools of one host to totals, which it keeps sorted.
func addUp(totals []Total, pools []KindCounts) []Total {
	byName := func(a, b Total) int { return cmp.Compare(a.Model+a.Request, b.Model+b.Request) }
	counted := map[Total]bool{}
	for _, pool := range pools {
		key := Total{Request: pool.Request}
		if pool.Request == "" {
			key.Model = cmp.Or(pool.Model, "unknown")
		}
		at, found := slices.BinarySearchFunc(totals, key, byName)
		if !found {
			totals = slices.Insert(totals, at, key)
		}
		if !counted[key] {
			totals[at].Hosts++
		}
		counted[key], totals[at].Counts = true, totals[at].plus(pool.Counts)
	}
	return totals
}
