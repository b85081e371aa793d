package qstat

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/attribute"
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
	// EachCard has the cards whose values were wanted.
	EachCard []site.CardReport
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
	if Source(dominance[1]) == Consumable {
		text = signed(text)
	}
	return NewValue(text, Level(dominance[0]), Source(dominance[1]))
}

// NewValue works out the amount from the text.
func NewValue(text string, level Level, source Source) Value {
	amount, _ := Amount(text)
	return Value{text, amount, level, source}
}

// QueueInstance is a queue on a host.
type QueueInstance struct {
	// Name is queue@host. State has qstat's letters, and is empty for an instance that takes jobs.
	Name, Queue, Host, State string
	Slots, Used              int
	Values                   Values
	// Hidden says that it has no Values: none were wanted,
	// or the user's default options keep it out of qstat's listing.
	Hidden bool
	// Configuration is nil for one from a listing, which has the queue's limits among its Values.
	Configuration cluster.Object
}

var limitedResources = []string{"rt", "cpu", "fsize", "data", "stack", "core", "rss", "vmem"}

// IsQueueLimit reports whether every queue has a limit for the resource, as for h_rt or s_vmem.
func IsQueueLimit(name string) bool {
	kind, resource, _ := strings.Cut(name, "_")
	return (kind == "h" || kind == "s") && slices.Contains(limitedResources, resource)
}

// Limit returns the most that its Configuration allows a job of a resource.
func (i *QueueInstance) Limit(name string) (most float64, found bool) {
	if !IsQueueLimit(name) {
		return 0, false
	}
	return Amount(i.Configuration.Get(name))
}

// Wanted says which values are to be read beside those of an Offer.
type Wanted struct {
	// OfQueues are read for the queue instances and for the hosts, and OfHosts only for the hosts.
	OfQueues, OfHosts []string
	// Cards is how many of each host's are read one by one.
	Cards int
}

// Supplies reads each execution host.
func (c Client) Supplies(ctx context.Context, s site.Site, wanted Wanted) ([]Supply, error) {
	var ofInstances map[string]Values
	var queuesError error
	var reading sync.WaitGroup
	reading.Go(func() { ofInstances, queuesError = c.instanceValues(ctx, wanted.OfQueues) })
	names := nameList(wanted.OfQueues, wanted.OfHosts, s.Names(), site.CardNames(wanted.Cards))
	hosts, err := c.qhost(ctx, "-q", "-F", names)
	supplies := make([]Supply, len(hosts))
	for i, host := range hosts {
		offer := s.Offer(host.Host)
		supplies[i] = Supply{Offer: offer, Values: host.values, EachCard: offer.CardReports(host.Load, wanted.Cards)}
	}
	reading.Wait()
	for i, host := range hosts {
		for _, listed := range host.Instances {
			supplies[i].Instances = append(supplies[i].Instances, queueInstance(listed, ofInstances[listed.Name()]))
		}
	}
	return supplies, cmp.Or(err, queuesError)
}

func queueInstance(listed cluster.Instance, values Values) QueueInstance {
	i := QueueInstance{
		Name: listed.Name(), Queue: listed.Queue, Host: listed.Host, State: listed.Get("state"), Values: values,
	}
	if values == nil {
		i.Values, i.Hidden = Values{}, true
	}
	i.Slots, _ = strconv.Atoi(listed.Get("slots"))
	i.Used, _ = strconv.Atoi(listed.Get("slots_used"))
	return i
}

// instanceValues returns them by queue@host.
func (c Client) instanceValues(ctx context.Context, names []string) (map[string]Values, error) {
	if names == nil {
		return nil, nil
	}
	// Of the lists of jobs that can be asked for, this is the shortest.
	document, err := c.run(ctx, "qstat", "-xml", "-F", nameList(names), "-g", "t", "-s", "s", "-u", "$user", "-q", "*")
	if isAnswer(err) { // it fails where default options leave no queue
		err = nil
	}
	return parseInstanceValues(document), err
}

func parseInstanceValues(document []byte) map[string]Values {
	all, values := map[string]Values{}, Values{}
	for t := range tags(document) {
		switch string(t.name) {
		case "name":
			values = Values{}
			all[t.text()] = values
		case "resource":
			if name, text := t.attribute("name"), t.text(); !attribute.IsPlaceholder(name, text) {
				values[name] = valueOf(text, t.attribute("type"))
			}
		}
	}
	return all
}
