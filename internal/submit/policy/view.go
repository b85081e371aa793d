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
	// Refusal is why the user can submit nothing at present.
	Refusal       string   `json:"refusal,omitempty"`
	MemoryComplex string   `json:"memory_complex"`
	MemoryPer     site.Per `json:"memory_per"`
	GPUComplex    string   `json:"gpu_complex"`
	// GPUComplexes are all that count GPUs, and SlotQueues the queues in which each slot is one.
	GPUComplexes []string          `json:"gpu_complexes"`
	SlotQueues   []string          `json:"slot_queues,omitempty"`
	GPUsPer      site.Per          `json:"gpus_per"`
	Defaults     Defaults          `json:"defaults"`
	Queues       map[string]Limits `json:"queues"`
	Tiers        []Tier            `json:"tiers"`
	Reservations map[string]Limits `json:"reservations"`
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
		Version: 1, User: user.Name, Mode: p.Mode, MemoryComplex: p.MemoryComplex, MemoryPer: p.MemoryPer, GPUComplex: main.Name, GPUsPer: cmp.Or(p.GPUsPer, main.Per, site.PerJob),
		GPUComplexes: append([]string{}, p.site.CountNames()...), SlotQueues: p.site.SlotQueues,
		Defaults: p.Defaults, Queues: open(p.Queues), Reservations: open(p.Reservations),
		Tiers: slices.DeleteFunc(append([]Tier{}, p.Tiers...), func(tier Tier) bool { return !user.isAllowedBy(&tier.Limits) }),
	}
	if verdict, refused := p.refuseUser(user); refused {
		view.Refusal = verdict.Refusal
	}
	return view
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
	page.WriteString(limitsTable("PROJECT", v.Tiers))
	page.WriteString(limitsTable("RESERVATION", byName(v.Reservations)))
	fmt.Fprintf(&page, "Memory is -l %s, for each %s.", v.MemoryComplex, v.MemoryPer)
	if v.GPUComplex != "" {
		fmt.Fprintf(&page, " GPUs are -l %s, for each %s.", text.Line(strings.Join(v.GPUComplexes, " or ")), v.GPUsPer)
	}
	if v.SlotQueues != nil {
		fmt.Fprintf(&page, " Each slot in %s is a GPU.", text.Line(strings.Join(v.SlotQueues, " or ")))
	}
	page.WriteString("\n")
	var defaults []string
	if v.Defaults.Runtime != 0 {
		defaults = append(defaults, "-l h_rt="+v.Defaults.Runtime.String())
	}
	if v.Defaults.Memory != 0 {
		defaults = append(defaults, "-l "+v.MemoryComplex+"="+v.Defaults.Memory.request())
	}
	if v.Defaults.Rerun != nil {
		defaults = append(defaults, "-r n")
	}
	if v.Defaults.MailDomain != "" {
		defaults = append(defaults, "-M "+text.Line(v.User)+"@"+v.Defaults.MailDomain)
	}
	if defaults != nil {
		page.WriteString("Defaults: " + strings.Join(defaults, " ") + "\n")
	}
	_, err := io.WriteString(out, page.String())
	return err
}

func byName(all map[string]Limits) []Tier {
	var named []Tier
	for _, name := range slices.Sorted(maps.Keys(all)) {
		named = append(named, Tier{name, all[name]})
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
		t.Add(l.Project, gpus, between(l.MinSlots, l.MaxSlots), between(l.MinMemory, l.MaxMemory),
			between(l.MinMemoryPerSlot, l.MaxMemoryPerSlot), between(l.MinRuntime, l.MaxRuntime), cmp.Or(strings.Join(l.Models, ", "), "-"))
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
			t.Add("", fmt.Sprint("with ", count), between(0, cmp.Or(most.MaxSlots, l.MaxSlots)), between(0, cmp.Or(most.MaxMemory, l.MaxMemory)), "", runtime)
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
