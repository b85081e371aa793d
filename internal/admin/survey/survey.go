// Package survey reads how a cluster counts its GPUs, before gpusensor adds anything to it.
package survey

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// Survey is what a cluster's configuration and jobs show of how it counts GPUs.
type Survey struct {
	// Candidates are the consumables that are about GPUs.
	Candidates []Use
	// Suspects are those that nothing names as such, but whose capacities could be numbers of cards.
	Suspects []Use
	// Markers are complexes that are about GPUs and count nothing.
	Markers []Use
	// SlotQueues may have a slot for each card.
	SlotQueues []SlotQueue
	// Scripts are the site's own prologs and epilogs.
	Scripts []cluster.Command
	// LateScripts set CUDA_VISIBLE_DEVICES after the prolog, as a starter_method or start_proc_args.
	LateScripts []cluster.Command

	state cluster.State
	jobs  []qstat.Row
	// cards is the number on each host whose sensor has said.
	cards map[string]int
	cores map[string]int
}

// Use is where a complex is used.
type Use struct {
	qconf.Complex
	// Capacities has the largest on each host, whether it is the host's own or that of one of its Queues.
	Capacities map[string]int
	Queues     []string
	// Global says that the whole cluster has a capacity.
	Global bool
	Quotas []string
	// Running and Waiting count the jobs that request it.
	Running, Waiting int
}

// InUse reports whether anything has the complex or asks for it.
func (u Use) InUse() bool { return len(u.Capacities) > 0 || u.Global || u.Running+u.Waiting > 0 }

// Count returns the complex as a count.
func (u Use) Count() site.Count {
	return site.Count{Name: u.Name, Model: site.ModelInName(u.Name), Queues: u.Queues}.As(u.Complex)
}

// SlotQueue is a queue with few enough slots for them to be its cards.
type SlotQueue struct {
	Name string
	// Slots are those on each host.
	Slots map[string]int
	// Environment, unless empty, is a parallel environment of the queue's that is named for GPUs.
	Environment string
}

var (
	// otherThings is in the names of complexes that count something else, even beside "gpu".
	// But it is in gpu_public too, so such a name can still be a suspect.
	otherThings = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`mem|(^|[^a-z])v?ram|lic|util|temp|power|scratch|tmp|disk|` +
			`core|cpu|thread|token|fpga|(^|[^a-z])(mic|io|phi)($|[^a-z])`)
	})
	// partsOfCards is in the names of those that count less than a card.
	partsOfCards = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|[^a-z])mig|mps|shar[de]|slice|frac|\dg[._]?\d+g`)
	})
)

// mostCards is the most that a capacity or a number of slots may be to look like one of cards.
const mostCards = 16

// Take surveys a cluster. queues are those that are about to get the hooks.
func Take(state cluster.State, jobs []qstat.Row, queues []string) Survey {
	v := Survey{state: state, jobs: jobs, cards: map[string]int{}, cores: map[string]int{}}
	for _, host := range state.Hosts {
		v.cores[host.Name], _ = strconv.Atoi(cmp.Or(host.Load.Get("m_core"), host.Load.Get("num_proc")))
	}
	for _, offer := range (site.Site{}).Offers(state.Hosts).Where(site.Offer.Trusted) {
		v.cards[offer.Host] = offer.Cards
	}
	v.findScripts()
	for _, row := range state.Complexes.Rows {
		v.addComplex(row)
	}
	for _, queue := range state.Queues {
		v.addIfSlotQueue(queue.Get("qname"), queues)
	}
	return v
}

func (v *Survey) addComplex(row qconf.Complex) {
	if row.Name == site.Slots.Name || attribute.IsOurs(row.Name) {
		return
	}
	named := site.SoundsLikeGPUs(row.Name) || site.SoundsLikeGPUs(row.Shortcut)
	counts := site.PerOf(row) != "" && slices.Contains([]string{"INT", "DOUBLE", "BOOL", "RSMAP"}, row.Type)
	switch isOther := otherThings().MatchString(strings.ToLower(row.Name)); {
	case counts && !isOther:
		v.addConsumable(v.UseOf(row), named)
	case counts && named:
		if use := v.UseOf(row); len(use.Capacities) > 0 && v.couldBeCards(use.Capacities) {
			v.Suspects = append(v.Suspects, use)
		}
	case named && !isOther && site.PerOf(row) == "":
		if use := v.UseOf(row); row.Type == "BOOL" || use.InUse() {
			v.Markers = append(v.Markers, use)
		}
	}
}

func (v *Survey) findScripts() {
	late := map[cluster.Command]bool{}
	for _, environment := range v.state.Environments {
		late[cluster.Command(environment.Get("start_proc_args"))] = true
	}
	for _, instance := range v.state.Instances {
		for _, hook := range []string{"prolog", "epilog"} {
			script := instance.Hook(hook, v.state.Configurations).SitesOwn()
			if script != "" && !slices.Contains(v.Scripts, script) {
				v.Scripts = append(v.Scripts, script)
			}
		}
		late[cluster.Command(instance.Get("starter_method"))] = true
	}
	for _, script := range slices.Sorted(maps.Keys(late)) {
		// Such a script may well pass the variable on, as APPTAINERENV_CUDA_VISIBLE_DEVICES.
		assigns := func(before string) bool { return script.ScriptMentions(before + "CUDA_VISIBLE_DEVICES=") }
		if slices.ContainsFunc([]string{" ", "\t", `"`, "'"}, assigns) {
			v.LateScripts = append(v.LateScripts, script)
		}
	}
}

// SetsVisibleDevices reports whether a site's script chooses cards itself.
func SetsVisibleDevices(script cluster.Command) bool {
	return script.ScriptMentions("CUDA_VISIBLE_DEVICES")
}

// UseOf finds where a complex is used.
func (v Survey) UseOf(row qconf.Complex) Use {
	use := Use{Complex: row, Capacities: map[string]int{}, Global: v.state.GlobalHost.Values.Get(row.Name) != ""}
	note := func(host, value string) bool {
		amount := site.ParseCapacity(value).Cards()
		if strings.HasSuffix(row.Type, "STRING") && value != "" {
			amount = 1
		}
		if amount > 0 {
			use.Capacities[host] = max(use.Capacities[host], amount)
		}
		return amount > 0
	}
	for _, host := range v.state.Hosts {
		note(host.Name, host.Values.Get(row.Name))
		if site.PerOf(row) == "" { // a sensor of the site's may report it
			note(host.Name, host.Load.Get(row.Name))
		}
	}
	for _, i := range v.state.Instances {
		hasCapacity := strings.Contains(i.Get("complex_values"), row.Name) && note(i.Host, i.Values().Get(row.Name))
		if hasCapacity && !slices.Contains(use.Queues, i.Queue) {
			use.Queues = append(use.Queues, i.Queue)
		}
	}
	for _, set := range v.state.Quotas {
		if set.Names(row.Name) {
			use.Quotas = append(use.Quotas, set.Name)
		}
	}
	running, waiting := map[int]bool{}, map[int]bool{}
	for _, job := range v.jobs {
		if requests := job.Requests(row.Name); requests && job.Host == "" {
			waiting[job.Number] = true
		} else if requests {
			running[job.Number] = true
		}
	}
	use.Running, use.Waiting = len(running), len(waiting)
	return use
}

func (v *Survey) addConsumable(use Use, named bool) {
	onHosts := len(use.Capacities) > 0
	// Licences are named like architectures too, but have their capacity on the global host.
	namedForModel := site.ModelInName(use.Name) != "" && !use.Global
	namedForMIG := onHosts && partsOfCards().MatchString(use.Name) && strings.Contains(use.Name, "mig")
	readByScript := slices.ContainsFunc(v.Scripts, func(script cluster.Command) bool {
		return SetsVisibleDevices(script) && script.ScriptMentions(use.Name+"=")
	})
	couldBeCards := onHosts && use.Type != "BOOL" && v.couldBeCards(use.Capacities)
	switch {
	case named, namedForModel, namedForMIG, couldBeCards && (areGPUQueues(use.Queues) || readByScript):
		v.Candidates = append(v.Candidates, use)
	case couldBeCards:
		v.Suspects = append(v.Suspects, use)
	}
}

// areGPUQueues reports whether there are some, and all are named for GPUs.
func areGPUQueues(queues []string) bool {
	return queues != nil && !slices.ContainsFunc(queues, func(queue string) bool { return !site.SoundsLikeGPUs(queue) })
}

// couldBeCards reports whether each amount is small, and is the number of cards where that is known.
func (v Survey) couldBeCards(amounts map[string]int) bool {
	for host, amount := range amounts {
		if cards, known := v.cards[host]; amount > mostCards || known && amount != cards {
			return false
		}
	}
	return true
}

func (v *Survey) addIfSlotQueue(name string, toBeHooked []string) {
	queue, allKnown, areCores, most := SlotQueue{Name: name, Slots: map[string]int{}}, true, true, 0
	for _, instance := range v.state.InstancesOf(name) {
		if slots, _ := strconv.Atoi(instance.Get("slots")); slots > 0 {
			_, known := v.cards[instance.Host]
			queue.Slots[instance.Host], allKnown, most = slots, allKnown && known, max(most, slots)
			areCores = areCores && slots == v.cores[instance.Host]
		}
		for _, environment := range cluster.SplitList(instance.Get("pe_list")) {
			if site.SoundsLikeGPUs(environment) {
				queue.Environment = environment
			}
		}
	}
	// Until the cards are known, a larger number is more likely that of the cores.
	const likelyCards = 8
	named := site.SoundsLikeGPUs(name) || site.ModelInName(name) != "" || queue.Environment != ""
	fitsKnownCards := allKnown && most <= likelyCards && !areCores
	likely := named && (allKnown || most <= likelyCards) || fitsKnownCards && slices.Contains(toBeHooked, name)
	if most > 0 && likely && v.couldBeCards(queue.Slots) {
		v.SlotQueues = append(v.SlotQueues, queue)
	}
}

// OtherCountOn returns a consumable that seems to count the host's cards and is not one of the
// site's counts; "" if there is none. A suspect does so if it has the number of cards, and so
// do the slots of a queue. Parts of cards cannot be ignored, since their jobs go on using them.
func (v Survey) OtherCountOn(offer site.Offer, s site.Site, ignored []string) string {
	for _, use := range v.Candidates {
		isIgnored := slices.Contains(ignored, use.Name) && !countsParts(use.Name)
		if use.Capacities[offer.Host] > 0 && !s.HasCount(use.Name) && !isIgnored {
			return use.Name
		}
	}
	for _, use := range v.Suspects {
		if use.Capacities[offer.Host] == offer.Cards && !s.HasCount(use.Name) && !slices.Contains(s.Ignored, use.Name) {
			return use.Name
		}
	}
	if v.uncountedSlotQueueOn(offer, s) != "" && !slices.Contains(s.Ignored, site.Slots.Name) {
		return site.Slots.Name
	}
	return ""
}

func countsParts(name string) bool { return partsOfCards().MatchString(strings.ToLower(name)) }

func (v Survey) uncountedSlotQueueOn(offer site.Offer, s site.Site) string {
	for _, queue := range v.SlotQueues {
		if offer.Cards > 0 && queue.Slots[offer.Host] == offer.Cards && !s.CountsSlotsOf(queue.Name) {
			return queue.Name
		}
	}
	return ""
}

// Explain takes what OtherCountOn returned, and says what counts the cards and what to do about it.
func (v Survey) Explain(other string, offer site.Offer, s site.Site) string {
	switch {
	case other == site.Slots.Name:
		queue := v.uncountedSlotQueueOn(offer, s)
		return "the slots of " + queue + " seem to count the cards; " +
			"run setup with --count slots --queue " + queue + ", or with --ignore slots"
	case countsParts(other):
		return other + " seems to count the cards, in parts; " +
			"name it in --count if each is a whole card, or remove its capacity there"
	}
	return other + " seems to count the cards; name it in --count or in --ignore"
}

// WouldGetNoCard returns how a job seems to ask for GPUs, if the site gives it none for that; else "".
func (v Survey) WouldGetNoCard(job qstat.Row, s site.Site) string {
	if job.AsksForGPUs(s) {
		return ""
	}
	for _, use := range slices.Concat(v.Candidates, v.Markers) {
		if job.Requests(use.Name) {
			return "-l " + use.Name
		}
	}
	request := job.Request(s).Master
	switch i := slices.IndexFunc(job.Soft, s.HasCount); {
	case i >= 0:
		return "-soft -l " + job.Soft[i]
	case len(request.Amounts) > 0: // it says that it wants none
		return ""
	case request.NamesKind() || request.Capability > 0:
		return "a model, memory or capability"
	case site.SoundsLikeGPUs(job.Environment):
		return "-pe " + job.Environment
	case areGPUQueues(job.Queues):
		return "-q " + job.Queues[0]
	}
	return ""
}
