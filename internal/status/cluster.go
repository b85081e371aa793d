package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/qstat"
	"gpusensor/internal/table"
	"gpusensor/internal/text"
	"gpusensor/internal/units"
)

// Cluster is the JSON of "gpusensor status --cluster".
type Cluster struct {
	Version     int           `json:"version"`
	Hosts       []ClusterHost `json:"hosts"`
	Models      []Model       `json:"models"`
	WaitingJobs int           `json:"waiting_jobs"`
}

// Counts are GPUs by what can be done with them. One that goes bad under a job is in two.
type Counts struct {
	Free     int `json:"free"`
	InUse    int `json:"in_use"`
	Unusable int `json:"unusable"`
}

// ClusterHost is a host that has GPUs, or is meant to.
type ClusterHost struct {
	Host        string `json:"host"`
	Model       string `json:"model,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	Counts
	// Note says why a host's GPUs are not on offer.
	Note string `json:"note,omitempty"`
}

// Model is the total of the hosts that have one model.
type Model struct {
	Model string `json:"model"`
	Hosts int    `json:"hosts"`
	Counts
}

// OfCluster takes at most three calls, all of which any user may make on a submit host.
func OfCluster(ctx context.Context, client qstat.Client, consumable string) (Cluster, error) {
	hosts, err := client.Hosts(ctx, consumable, "cuda.count", "cuda.unusable", "cuda.model", "cuda.mem", "cuda.mig", "cuda.strerror", "cuda.unconfined")
	if err != nil {
		return Cluster{}, err
	}
	rows, err := client.Jobs(ctx, consumable, "-u", "*")
	if err != nil {
		return Cluster{}, err
	}
	inUse := client.InUse(ctx, rows, consumable)
	c := Cluster{Version: 1, Hosts: []ClusterHost{}, Models: []Model{}}
	models := map[string]Model{}
	for _, values := range hosts {
		host, hasGPUs := clusterHost(values, consumable, inUse[values.Name])
		if !hasGPUs {
			continue
		}
		c.Hosts = append(c.Hosts, host)
		name := cmp.Or(host.Model, "unknown")
		m := models[name]
		models[name] = Model{name, m.Hosts + 1, Counts{m.Free + host.Free, m.InUse + host.InUse, m.Unusable + host.Unusable}}
	}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		c.Models = append(c.Models, models[name])
	}
	waiting := map[int]bool{}
	for _, row := range rows {
		if row.Host == "" && row.Amount > 0 {
			waiting[row.Number] = true
		}
	}
	c.WaitingJobs = len(waiting)
	return c, nil
}

func clusterHost(values qstat.HostValues, consumable string, inUse int) (host ClusterHost, hasGPUs bool) {
	number := func(name string) float64 {
		n, _ := units.Number(values.Values.Get(name))
		return min(n, 1<<53)
	}
	count, left := int(number("cuda.count")), int(number(consumable))
	host = ClusterHost{Host: values.Name, Model: values.Values.Get("cuda.model"), MemoryBytes: uint64(number("cuda.mem")),
		Counts: Counts{Free: left, InUse: inUse, Unusable: int(number("cuda.unusable"))}}
	switch problem := values.Values.Get("cuda.strerror"); {
	case !values.Up:
		host.Note, host.Free, host.Unusable = "down", 0, left
	case problem == "":
		host.Note = "no sensor"
	case number("cuda.mig") > 0 && values.Values.Get(consumable) == "":
		host.Note = "MIG: not managed"
	case values.Values.Get(consumable) == "":
		host.Note = "no capacity"
	default:
		// Where the hooks are not in use, the scheduler counts unusable GPUs as free.
		if host.Unusable > 0 || count == 0 {
			host.Free = min(left, max(count-host.Unusable, 0))
		}
		if unconfined := int(number("cuda.unconfined")); problem != "No_Error" {
			host.Note = strings.ReplaceAll(problem, "_", " ")
		} else if unconfined > 0 {
			host.Note = text.Count(unconfined, "job") + " not confined"
		}
	}
	return host, count+host.Free+host.InUse+host.Unusable > 0
}

// Table returns a row for each host, then one for each model.
func (c Cluster) Table(colored bool) string {
	cells := func(n Counts) []string {
		return []string{bar(float64(n.InUse) / float64(max(n.Free+n.InUse+n.Unusable, 1))), strconv.Itoa(n.Free), strconv.Itoa(n.InUse), strconv.Itoa(n.Unusable)}
	}
	hosts := table.New("HOST", "MODEL", "MEMORY", "LOAD", "FREE", "IN USE", "UNUSABLE", "NOTE")
	for _, h := range c.Hosts {
		memory := "-"
		if h.MemoryBytes > 0 {
			memory = units.Size(float64(h.MemoryBytes))
		}
		hosts.AddIn(colorIf(colored && h.Unusable > 0, table.Red), slices.Concat([]string{h.Host, cmp.Or(h.Model, "-"), memory}, cells(h.Counts), []string{h.Note})...)
	}
	models := table.New("MODEL", "HOSTS", "LOAD", "FREE", "IN USE", "UNUSABLE")
	for _, m := range c.Models {
		models.Add(append([]string{m.Model, strconv.Itoa(m.Hosts)}, cells(m.Counts)...)...)
	}
	waiting := text.Count(c.WaitingJobs, "GPU job") + " waiting\n"
	if len(c.Hosts) == 0 {
		return "No host has GPUs; gpusensor doctor may tell why.\n" + waiting
	}
	return fmt.Sprintf("%v\n%v\n%s", hosts, models, waiting)
}
