package survey

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
	"gpusensor/qconf"
)

// Told is what the administrator has said about the counts.
type Told struct {
	// Counts are the items of --count: NAME, NAME=MODEL or "slots".
	Counts []string
	Ignore []string
	// Queues are those of --queue.
	Queues []string
	// SlotQueues have a card for each slot, as the Queues have with "slots" among the Counts.
	SlotQueues []string
}

func (t Told) ignoresSlots() bool { return slices.Contains(t.Ignore, site.Slots.Name) }

// Choice is one way to go on from an unclear survey.
type Choice struct{ Flags, Meaning string }

// UnclearError says that the cluster can be read in more than one way.
type UnclearError struct {
	Why     string
	Choices []Choice
}

func (e *UnclearError) Error() string { return e.Why + "; nothing was changed" }

// Decide returns the site: the earlier one, as far as it was stored or configured, with what
// the administrator has said and what is clear from the survey. A count that does not exist is
// one for setup to add.
func (v Survey) Decide(earlier site.Site, told Told) (s site.Site, err error) {
	s = earlier
	s.Counts = nil
	for _, name := range told.Ignore {
		row, found := v.find(name)
		if !found {
			return s, hint.Errorf("qconf -sc lists the complexes", "there is no complex %.60q to ignore", name)
		}
		s.Ignored = text.Distinct(s.Ignored, []string{row.Name})
	}
	if s, err = v.withToldCounts(s, told); err != nil || s.Counts != nil {
		return s, err
	}
	var missing []site.Count
	for _, count := range earlier.Counts {
		row, found := v.find(count.Name)
		wasChosen := earlier.Digest != "" || count.Name != site.DefaultCount
		switch {
		case !wasChosen || slices.Contains(s.Ignored, row.Name):
		case !found:
			missing = append(missing, count)
		case site.PerOf(row) != "":
			now := v.UseOf(row).Count()
			if earlier.Digest != "" {
				now.Model = count.Model
			}
			s = s.WithCount(now)
		}
	}
	if s, err = v.withClearCandidates(s); err != nil {
		return s, err
	}
	if told.Counts == nil && !told.ignoresSlots() {
		if err := v.checkSlotQueues(s, told.Queues); err != nil {
			return s, err
		}
	}
	if missing != nil && s.Counts == nil {
		return s.WithCount(missing[0]), nil
	}
	if s.Counts != nil || s.SlotQueues != nil {
		return s, nil
	}
	return s.WithCount(site.Count{Name: site.DefaultCount}), v.checkNothingCounts(s)
}

// find looks a complex up by its name or its shortcut.
func (v Survey) find(name string) (qconf.Complex, bool) {
	if row, found := v.state.Complexes.Find(name); found {
		return row, true
	}
	hasShortcut := func(row qconf.Complex) bool { return row.Shortcut == name }
	if i := slices.IndexFunc(v.state.Complexes.Rows, hasShortcut); i >= 0 {
		return v.state.Complexes.Rows[i], true
	}
	return qconf.Complex{}, false
}

// The length is checked apart: a count in the pattern would slow the start of every hook.
var complexName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.]*$`)

// withToldCounts leaves the site without Counts unless --count names a complex.
func (v Survey) withToldCounts(s site.Site, told Told) (site.Site, error) {
	if told.ignoresSlots() {
		s.SlotQueues = slices.DeleteFunc(slices.Clone(s.SlotQueues), func(queue string) bool {
			return slices.Contains(told.Queues, queue)
		})
	}
	s.SlotQueues = text.Distinct(s.SlotQueues, told.SlotQueues)
	var added []string
	for _, item := range told.Counts {
		name, model, hasModel := strings.Cut(item, "=")
		row, found := v.find(name)
		count := site.Count{Name: name, Model: site.ModelInName(name)}
		switch {
		case row.Name == site.Slots.Name && told.Queues == nil:
			return s, hint.Errorf("name them, as in --count slots --queue gpu.q",
				"--count slots needs the queues whose slots are cards")
		case row.Name == site.Slots.Name:
			s.SlotQueues = text.Distinct(s.SlotQueues, told.Queues)
			continue
		case found && (site.PerOf(row) == "" || row.Type == "MEMORY" || row.Type == "TIME"):
			return s, hint.Errorf("name a consumable of type INT, DOUBLE, BOOL or RSMAP, or a new name for setup to add",
				"%s (%s, consumable %s) cannot count cards", row.Name, row.Type, row.Consumable)
		case found:
			count = v.UseOf(row).Count()
		case !complexName.MatchString(name) || len(name) > 100:
			return s, hint.Errorf("use letters, digits, _ and ., as in gpu", "%.60q is not a name for a complex", name)
		default:
			added = append(added, name)
		}
		if hasModel {
			count.Model = strings.ToLower(model)
		}
		if count.Model == "*" {
			count.Model = ""
		}
		s = s.WithCount(count)
	}
	if len(s.SlotQueues) == 0 {
		s.SlotQueues = nil
	}
	if s.Counts == nil {
		return s, nil
	}
	s.Ignored = slices.DeleteFunc(slices.Clone(s.Ignored), s.HasCount)
	others := names(v.unplaced(s))
	if added != nil && others != nil {
		list := strings.Join(others, ",")
		return s, &UnclearError{fmt.Sprintf("%s would be a second count beside %s", added[0], list), []Choice{
			{"--count " + list, "go on counting as the site does"},
			{"--count " + text.Quote(strings.Join(told.Counts, ",")) + " " + ignoreFlag(s, others...),
				"jobs that request " + list + " then get no card"},
		}}
	}
	if added != nil && v.SlotQueues != nil && s.SlotQueues == nil { // the new count takes their place
		others = append(others, site.Slots.Name)
	}
	s.Ignored = text.Distinct(s.Ignored, others)
	return s, nil
}

// unplaced returns the candidates that are in use, and are neither counts nor ignored.
func (v Survey) unplaced(s site.Site) []Use {
	return slices.DeleteFunc(slices.Clone(v.Candidates), func(u Use) bool {
		return !u.InUse() || s.HasCount(u.Name) || slices.Contains(s.Ignored, u.Name)
	})
}

func names(uses []Use) (list []string) {
	for _, use := range uses {
		list = append(list, use.Name)
	}
	return list
}

// withClearCandidates adopts them all, unless one counts parts of cards, or two for any model
// could be counting the same cards. Those that nothing uses matter only where there is no other.
func (v Survey) withClearCandidates(s site.Site) (site.Site, error) {
	adopted := v.unplaced(s)
	if len(adopted) == 0 {
		if s.Counts != nil || s.SlotQueues != nil {
			return s, nil
		}
		adopted = slices.DeleteFunc(slices.Clone(v.Candidates), func(u Use) bool {
			return slices.Contains(s.Ignored, u.Name)
		})
		if i := slices.IndexFunc(adopted, func(u Use) bool { return u.Name == site.DefaultCount }); i >= 0 {
			adopted = adopted[i : i+1]
		}
	}
	for _, use := range adopted {
		if countsParts(use.Name) {
			return s, &UnclearError{use.Name + " seems to count parts of cards", []Choice{
				{ignoreFlag(s, use.Name), "its hosts are left as they are, unless they have another count"},
				{countFlag(s.Counts, "", names(adopted)...), "each of it is a whole card"},
			}}
		}
	}
	for _, use := range adopted {
		s = s.WithCount(use.Count())
	}
	for _, use := range adopted {
		for _, other := range s.Counts {
			areGeneral := other.IsGeneral() && use.Count().IsGeneral()
			if other.Name != use.Name && areGeneral && overlap(use, v.UseOf(other.Definition)) {
				return s, twoCountsError(s, use.Name, other.Name)
			}
		}
	}
	return s, nil
}

// overlap reports whether two counts could be for the same cards.
func overlap(a, b Use) bool {
	for host := range a.Capacities {
		if b.Capacities[host] > 0 {
			return true
		}
	}
	return len(a.Capacities) == 0 || len(b.Capacities) == 0
}

// countFlag returns the flag that keeps the counts, with their models, but for one, and adds more.
func countFlag(counts []site.Count, without string, more ...string) string {
	kept := slices.DeleteFunc(slices.Clone(counts), func(count site.Count) bool { return count.Name == without })
	return "--count " + text.Quote(strings.Join(append(Items(kept), more...), ","))
}

// Items returns the counts of whole cards as Told has them.
func Items(counts []site.Count) (items []string) {
	for _, count := range counts {
		switch {
		case !count.IsWhole():
		case count.Model == site.ModelInName(count.Name):
			items = append(items, count.Name)
		default:
			items = append(items, count.Name+"="+cmp.Or(count.Model, "*"))
		}
	}
	return items
}

// ignoreFlag repeats what is ignored already, since a choice's flag replaces the one that was given.
func ignoreFlag(s site.Site, more ...string) string {
	return "--ignore " + strings.Join(text.Distinct(s.Ignored, more), ",")
}

func twoCountsError(s site.Site, a, b string) error {
	return &UnclearError{fmt.Sprintf("both %s and %s could be counting the same cards", a, b), []Choice{
		{countFlag(s.Counts, b), "jobs that request only " + b + " then get no card"},
		{countFlag(s.Counts, a), "jobs that request only " + a + " then get no card"},
		{countFlag(s.Counts, ""), "a job gets as many cards as the larger of its two requests"},
	}}
}

// checkSlotQueues fails for a queue whose slots may be its cards, unless a count covers its hosts.
// Beside a count, only the queues that are about to get the hooks matter.
func (v Survey) checkSlotQueues(s site.Site, toBeHooked []string) error {
	covered := map[string]bool{}
	for _, count := range s.Counts {
		for host := range v.UseOf(count.Definition).Capacities {
			covered[host] = true
		}
	}
	var unclear []string
	for _, queue := range v.SlotQueues {
		matters := slices.Contains(toBeHooked, queue.Name) || len(covered) == 0 && s.SlotQueues == nil
		isCovered := slices.ContainsFunc(slices.Collect(maps.Keys(queue.Slots)), func(host string) bool {
			return covered[host]
		})
		if matters && !isCovered && !s.CountsSlotsOf(queue.Name) {
			unclear = append(unclear, queue.Name)
		}
	}
	if unclear == nil {
		return nil
	}
	list, otherwise := strings.Join(unclear, ","), "--count "+v.freeName()
	if s.Counts != nil {
		otherwise = ignoreFlag(s, site.Slots.Name)
	}
	return &UnclearError{"the slots of " + list + " may be how the site counts cards", []Choice{
		{"--count slots --queue " + list, "each slot there is a card"},
		{otherwise, "jobs get cards only with -l " + cmp.Or(s.Main().Name, v.freeName())},
	}}
}

// freeName returns a name for a new count.
func (v Survey) freeName() string {
	for _, name := range []string{site.DefaultCount, "gpus", "ngpus"} {
		if _, taken := v.find(name); !taken {
			return name
		}
	}
	return "gpu_cards"
}

// checkNothingCounts fails unless the default count can be added without doubt.
func (v Survey) checkNothingCounts(s site.Site) error {
	addNew := Choice{"--count " + v.freeName(), "add that count; jobs get cards only if they request it"}
	suspects := slices.DeleteFunc(names(v.Suspects), func(name string) bool { return slices.Contains(s.Ignored, name) })
	if len(suspects) > 0 {
		unclear := &UnclearError{Why: strings.Join(suspects, " or ") + " may be counting the cards"}
		for _, name := range suspects {
			unclear.Choices = append(unclear.Choices, Choice{"--count " + name, "it does"})
		}
		addNew.Flags += " " + ignoreFlag(s, suspects...)
		unclear.Choices = append(unclear.Choices, addNew)
		return unclear
	}
	slots := Choice{"--count slots --queue QUEUE", "each slot of that queue is a card"}
	if row, taken := v.find(site.DefaultCount); taken {
		return &UnclearError{row.Name + " has the name " + site.DefaultCount + " and is not a count", []Choice{addNew, slots}}
	}
	isHeeded := func(u Use) bool { return u.InUse() && !slices.Contains(s.Ignored, u.Name) }
	if i := slices.IndexFunc(v.Markers, isHeeded); i >= 0 {
		return &UnclearError{"jobs ask for GPUs with " + v.Markers[i].Name + ", which counts nothing",
			[]Choice{addNew, slots}}
	}
	return nil
}
