package qstat

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
)

// RunTime is the complex that limits how long a job runs.
const RunTime = "h_rt"

// Supply is a host's Offer, with what else the scheduler goes by there.
type Supply struct {
	site.Offer
	Values    Values
	Instances []QueueInstance
}

// Values are by the name of the complex. That of a consumable is what is free.
type Values map[string]Value

// Value is the strictest of a complex's values in the cluster, the host and the queue.
type Value struct {
	Text string
	// Amount is 0 unless the text is one.
	Amount float64
	Level  Level
	Source Source
}

// Level says whose a value is.
type Level byte

// The levels, as qstat spells them.
const (
	OfCluster Level = 'g'
	OfHost    Level = 'h'
	OfQueue   Level = 'q'
)

// Source says where a value comes from.
type Source byte

// The sources, as qstat spells them. A load value may hide a capacity.
const (
	Consumable Source = 'c'
	Fixed      Source = 'f'
	Load       Source = 'l'
)

// Amount reads a number, a size, a truth value or a time as qstat prints it. That may have days
// in front, and what is free of an overbooked consumable is negative.
func Amount(value string) (amount float64, isAmount bool) {
	days, read, sign := 0, site.Amount, 1.0
	if strings.Count(value, ":") == 3 {
		var front string
		front, value, _ = strings.Cut(value, ":")
		days, _ = strconv.Atoi(front)
	}
	if strings.Contains(value, ":") {
		read = syntax.Seconds
	} else if rest, isNegative := strings.CutPrefix(value, "-"); isNegative {
		value, sign = rest, -1
	}
	if value == "" || !strings.ContainsAny(value[:1], "0123456789.:iItTfF") {
		return 0, false
	}
	amount, err := read(value)
	if err != nil {
		return 0, false
	}
	return sign*amount + float64(days)*24*60*60, true
}

func valueOf(text, dominance string) Value {
	dominance = strings.ToLower(dominance) + "  "
	amount, _ := Amount(text)
	return Value{text, amount, Level(dominance[0]), Source(dominance[1])}
}

// QueueInstance is a queue on a host.
type QueueInstance struct {
	// Name is queue@host. State has qstat's letters, and is empty for an instance that takes jobs.
	Name, Queue, State string
	Slots, Used        int
	// Values are nil if the user's default options keep the instance out of qstat's listing.
	Values Values
}

// Supplies reads each execution host. It has the site's values and those of hostOnly for the
// host, and those of names for its queue instances too.
func (c Client) Supplies(ctx context.Context, s site.Site, names, hostOnly []string) ([]Supply, error) {
	list := func(names ...[]string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(slices.Concat(names...)))), ",")
	}
	var ofInstances map[string]Values
	var queuesError error
	var reading sync.WaitGroup
	reading.Go(func() {
		// Of the lists of jobs that can be asked for, this is the shortest.
		document, err := c.run(ctx, "qstat", "-xml", "-F", list(names), "-g", "t", "-s", "s", "-u", "$user")
		if ofInstances = parseInstanceValues(document); !isAnswer(err) { // it fails where default options leave no queue
			queuesError = err
		}
	})
	document, err := c.run(ctx, "qhost", "-xml", "-q", "-F", list(names, hostOnly, s.Names()))
	supplies := parseSupplies(document, s)
	reading.Wait()
	if err != nil {
		return nil, err
	} else if queuesError != nil {
		return nil, queuesError
	}
	for _, supply := range supplies {
		for i, instance := range supply.Instances {
			supply.Instances[i].Values = ofInstances[instance.Name]
		}
	}
	return supplies, checkWhole(document, "qhost")
}

func parseInstanceValues(document []byte) map[string]Values {
	all, values := map[string]Values{}, Values{}
	for t := range tags(document) {
		switch string(t.name) {
		case "name":
			values = Values{}
			all[t.text()] = values
		case "resource":
			values[t.attribute("name")] = valueOf(t.text(), t.attribute("type"))
		}
	}
	return all
}

func parseSupplies(document []byte, s site.Site) (supplies []Supply) {
	var host cluster.Host
	var instance QueueInstance
	supply := Supply{Values: Values{}}
	for t := range tags(document) {
		switch string(t.name) {
		case "host":
			host, supply = cluster.Host{Name: t.attribute("name")}, Supply{Values: Values{}}
		case "hostvalue":
			// Open Cluster Scheduler shows np_load_avg. Either is "-" for a host that is down.
			if strings.HasSuffix(t.attribute("name"), "load_avg") && t.text() != "-" {
				host.Load = host.Load.With("load_avg", t.text())
			}
		case "resourcevalue":
			entry := cluster.Entry{Name: t.attribute("name"), Value: t.text()}
			host.Load, supply.Values[entry.Name] = append(host.Load, entry), valueOf(entry.Value, t.attribute("dominance"))
		case "queue":
			instance = QueueInstance{Name: t.attribute("name") + "@" + host.Name, Queue: t.attribute("name")}
		case "queuevalue":
			instance.set(t.attribute("name"), t.text())
		case "/queue":
			supply.Instances = append(supply.Instances, instance)
		case "/host":
			if host.Name != "global" {
				supply.Offer = s.Offer(host)
				supplies = append(supplies, supply)
			}
		}
	}
	return supplies
}

func (i *QueueInstance) set(name, value string) {
	switch name {
	case "state_string":
		i.State = value
	case "slots":
		i.Slots, _ = strconv.Atoi(value)
	case "slots_used":
		i.Used, _ = strconv.Atoi(value)
	}
}
