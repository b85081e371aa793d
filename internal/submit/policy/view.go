package policy

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// View is the rules that apply to one user. Its JSON is that of "gpusensor limits --json".
type View struct {
	Version int    `json:"version"`
	User    string `json:"user"`
	Mode    Mode   `json:"mode"`
	// HasPolicy is false where the configuration has none.
	HasPolicy bool `json:"has_policy"`
	// Refusal is why the user can submit nothing at present.
	Refusal       string   `json:"refusal,omitempty"`
	MemoryComplex string   `json:"memory_complex"`
	MemoryPer     site.Per `json:"memory_per"`
	GPUComplex    string   `json:"gpu_complex"`
	// GPUComplexes are all that count whole cards, and SlotQueues the queues in which each slot is one.
	GPUComplexes []string `json:"gpu_complexes"`
	SlotQueues   []string `json:"slot_queues,omitempty"`
	// InstanceComplexes count MIG instances. ShareComplex asks for a share of a card, of at most LargestShare.
	InstanceComplexes []string `json:"instance_complexes,omitempty"`
	ShareComplex      string   `json:"share_complex,omitempty"`
	LargestShare      Size     `json:"largest_share,omitempty"`
	// QueueCopies has, for each of the Queues, the copies that have its limits.
	QueueCopies  map[string][]string `json:"queue_copies,omitempty"`
	GPUsPer      site.Per            `json:"gpus_per"`
	Defaults     Defaults            `json:"defaults"`
	Queues       map[string]Limits   `json:"queues"`
	Tiers        []Tier              `json:"tiers"`
	Reservations map[string]Limits   `json:"reservations"`
	// Interactive is nil where such jobs have no rules of their own, or are not open to the user.
	Interactive    *Interactive `json:"interactive,omitempty"`
	RequireProject bool         `json:"require_project,omitempty"`
}

// ViewFor leaves out what is not open to the user.
func (p *Policy) ViewFor(user User) View {
	open := func(all map[string]Limits) map[string]Limits {
		kept := map[string]Limits{}
		for name, limits := range all {
			if user.isAllowedBy(&limits) {
				kept[name] = limits
			}
		}
		return kept
	}
	main := p.site.Main()
	view := View{
		Version: 1, User: user.Name, Mode: p.Mode, MemoryComplex: p.MemoryComplex, MemoryPer: p.MemoryPer,
		GPUComplex: main.Name, GPUsPer: cmp.Or(p.GPUsPer, main.Per, site.PerJob),
		GPUComplexes: []string{}, HasPolicy: p.present, QueueCopies: map[string][]string{}, SlotQueues: p.site.SlotQueues,
		Defaults: p.Defaults, Queues: open(p.Queues), Reservations: open(p.Reservations),
		Tiers: slices.DeleteFunc(append([]Tier{}, p.Tiers...), func(tier Tier) bool {
			return !user.isAllowedBy(&tier.Limits)
		}),
	}
	if view.RequireProject = p.RequireProject; p.interactive != nil && user.isAllowedBy(&p.Interactive.Limits) {
		view.Interactive = &p.Interactive
	}
	view.addCounts(p.site)
	for _, queue := range p.queues {
		if _, isOpen := view.Queues[queue.name]; isOpen && queue.copies != nil {
			view.QueueCopies[queue.name] = queue.copies
		}
	}
	if verdict, refused := p.refuseUser(user); refused {
		view.Refusal = verdict.Refusal
	}
	return view
}

func (v *View) addCounts(s site.Site) {
	for _, count := range s.Counts {
		switch {
		case count.Share:
			v.ShareComplex = count.Name
		case count.IsWhole():
			v.GPUComplexes = append(v.GPUComplexes, count.Name)
		default:
			v.InstanceComplexes = append(v.InstanceComplexes, count.Name)
		}
	}
	v.LargestShare = largestShare(s)
}

// Write prints the view as tables.
func (v View) Write(out io.Writer) error {
	var page strings.Builder
	if v.Refusal != "" {
		page.WriteString("No jobs are taken: " + text.Line(v.Refusal) + "\n\n")
	}
	if v.Mode == Warn {
		page.WriteString("These rules are on trial, and not enforced.\n\n")
	}
	page.WriteString(limitsTable("QUEUE", byName(v.Queues)))
	page.WriteString(limitsTable("TIER", v.Tiers))
	if v.Interactive != nil {
		page.WriteString(limitsTable("INTERACTIVE", []Tier{{Name: "qrsh, qlogin", Limits: v.Interactive.Limits}}))
	}
	page.WriteString(limitsTable("RESERVATION", byName(v.Reservations)))
	for _, queue := range slices.Sorted(maps.Keys(v.QueueCopies)) {
		copies := strings.Join(v.QueueCopies[queue], ", ")
		page.WriteString(text.Line("The limits of "+queue+" are also those of "+copies) + ".\n")
	}
	for _, line := range slices.Concat(v.howToAsk(), v.describeDefaults()) {
		page.WriteString(text.Line(line) + "\n")
	}
	_, err := io.WriteString(out, page.String())
	return err
}

func (v View) howToAsk() []string {
	var first []string
	if v.HasPolicy {
		first = append(first, fmt.Sprintf("Memory is -l %s, for each %s.", v.MemoryComplex, v.MemoryPer))
	}
	if v.GPUComplex != "" {
		first = append(first, fmt.Sprintf("GPUs are -l %s, for each %s.", strings.Join(v.GPUComplexes, " or "), v.GPUsPer))
	}
	if v.SlotQueues != nil {
		first = append(first, "Each slot in "+strings.Join(v.SlotQueues, " or ")+" is a GPU.")
	}
	lines := []string{strings.Join(first, " ")}
	if v.RequireProject {
		lines = append(lines, "Every job needs a project, given with -P.")
	}
	if v.InstanceComplexes != nil {
		lines = append(lines, "A MIG instance is -l "+strings.Join(v.InstanceComplexes, "=1 or ")+"=1.")
	}
	if v.LargestShare != 0 {
		lines = append(lines, "A share of a card is -l "+v.ShareComplex+"=SIZE, up to "+v.LargestShare.request()+".")
	}
	return lines
}

func (v View) describeDefaults() []string {
	lines := v.describe("Defaults", v.Defaults)
	if v.Interactive != nil {
		own := v.Interactive.Defaults.over(Defaults{Environment: v.Defaults.Environment})
		lines = append(lines, v.describe("Interactive defaults", own)...)
	}
	return lines
}

func (v View) describe(title string, d Defaults) (lines []string) {
	var options, perGPU []string
	if d.Runtime != 0 {
		options = append(options, "-l h_rt="+d.Runtime.String())
	}
	if d.Memory != 0 {
		options = append(options, "-l "+v.MemoryComplex+"="+d.Memory.request())
	}
	if d.Rerun != nil {
		options = append(options, "-r n")
	}
	if d.MailDomain != "" {
		options = append(options, "-M "+v.User+"@"+d.MailDomain)
	}
	if options != nil {
		lines = append(lines, title+": "+strings.Join(options, " "))
	}
	if d.SlotsPerGPU != 0 {
		perGPU = append(perGPU, text.Count(int(d.SlotsPerGPU), "slot")+" of -pe "+d.Environment)
	}
	if d.MemoryPerGPU != 0 {
		perGPU = append(perGPU, d.MemoryPerGPU.String()+" of memory")
	}
	if perGPU != nil {
		lines = append(lines, title+" for each whole GPU: "+strings.Join(perGPU, " and "))
	}
	return lines
}

func byName(all map[string]Limits) []Tier {
	var named []Tier
	for _, name := range slices.Sorted(maps.Keys(all)) {
		named = append(named, Tier{Name: name, Limits: all[name]})
	}
	return named
}

func limitsTable(kind string, rows []Tier) string {
	if len(rows) == 0 {
		return ""
	}
	t := text.NewTable(kind, "GPUS", "SLOTS", "MEMORY", "A SLOT", "RUN TIME", "MODELS")
	for _, l := range rows {
		gpus := "none"
		if l.GPUs == Required {
			gpus = between(1, l.MaxGPUs)
		} else if l.GPUs != Forbidden {
			gpus = between(0, l.MaxGPUs)
		}
		t.Add(l.label(), gpus, between(l.MinSlots, l.MaxSlots), between(l.MinMemory, l.MaxMemory),
			between(l.MinMemoryPerSlot, l.MaxMemoryPerSlot), between(l.MinRuntime, l.MaxRuntime),
			cmp.Or(strings.Join(l.Models, ", "), "-"))
		counts := slices.Sorted(maps.Keys(l.ByGPUs))
		if l.MaxRuntimeWithoutGPU != 0 {
			counts = slices.Compact(slices.Insert(counts, 0, 0))
		}
		for _, count := range counts {
			runtime := ""
			if count == 0 && l.MaxRuntimeWithoutGPU != 0 {
				runtime = between(0, l.MaxRuntimeWithoutGPU)
			}
			most := l.ByGPUs[count]
			slots, memory := cmp.Or(most.MaxSlots, l.MaxSlots), cmp.Or(most.MaxMemory, l.MaxMemory)
			t.Add("", fmt.Sprint("with ", count), between(0, slots), between(0, memory), "", runtime)
		}
	}
	return t.String() + "\n"
}

func between[L limit](least, most L) string {
	switch {
	case least == 0 && most == 0:
		return "any"
	case least == 0:
		return "≤ " + most.String()
	case most == 0:
		return "≥ " + least.String()
	}
	return least.String() + "-" + most.String()
}

// largestShare returns the most that a job can have of any shared card, rounded down to what reads well in a request.
func largestShare(s site.Site) Size {
	const mib = 1 << 20
	var most Size
	for _, layout := range s.Layouts {
		for _, card := range layout.Shares {
			most = max(most, Size(card.Bytes/mib*mib))
		}
	}
	return most
}
