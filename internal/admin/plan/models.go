package plan

import (
	"cmp"
	"fmt"
	"slices"

	"gpusensor/internal/admin/survey"
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
)

// modelsOf returns the queues of a host's models, given those that it had, and adds them to parents.
func (v *view) modelsOf(
	o site.Offer, host cluster.Host, earlier []site.ModelQueue, parents map[string]string,
) (_ []site.ModelQueue, err error) {
	if !o.HasSeveralModels() {
		return nil, nil
	}
	parent, isAsked := "", v.goal.ByModel != nil && hasAll(v.goal.ModelHosts, []string{o.Host})
	switch {
	case isAsked && !v.goal.splitsModels():
	case isAsked && v.copyQueueAmong(o.Queues) != "":
		parent = v.copyQueueAmong(o.Queues)
	case earlier != nil:
		parent = earlier[0].Queue
	case v.remembersByModel(o.Host):
		parent, _ = v.queueToCopy(o.Host) // without one, the note below says what to do
	case isAsked && o.Queues != nil:
		if parent, err = v.queueToCopy(o.Host); err != nil {
			return nil, err
		}
	}
	counting := v.site.WithComplexes(v.Complexes)
	if v.isEnforced(host, parent) {
		return modelQueues(o, parent, parents), checkCountSuitsModels(counting)
	}
	if !slices.ContainsFunc(counting.Counts, func(count site.Count) bool { return count.Model != "" }) {
		v.notes.addHost(MixedHosts+"; to change that: "+RemedyForMixedHosts(counting, Cover{v.goal.Scope}), o.Host)
	}
	return nil, nil
}

// MixedHosts says what cannot be asked of hosts with several models, and takes their names.
var MixedHosts = "the cards of %s differ, so no job that asks for a " + attribute.Model.Name + " runs there, and " +
	attribute.Memory.Name + " and " + attribute.Capability.Name + " are those of the least card"

// RemedyForMixedHosts keeps to the cover where it can.
func RemedyForMixedHosts(s site.Site, cover Cover) string {
	switch {
	case checkCountSuitsModels(s) != nil:
		return "give each model a count, as in gpusensor setup --count h100,t4"
	case len(cover) > 1 || len(cover) == 1 && !cover.Enforces(): // with the flags of which --by-model would be refused
		return "cover all hosts and queues with " + Cover(nil).Command("--by-model")
	}
	return cover.Command("--by-model")
}

// modelQueues leaves the model with the most cards in the parent, so that least changes for
// those who name that queue. A model whose cards all have MIG on gets a queue too, for the jobs
// that ask for an instance of that model.
func modelQueues(o site.Offer, parent string, parents map[string]string) (models []site.ModelQueue) {
	whole := o.WholeCards()
	for index, kind := range o.Kinds {
		if o.Layout.IsShared(index) {
			continue
		}
		at := slices.IndexFunc(models, func(m site.ModelQueue) bool { return m.Kind.IsLike(kind) })
		if at < 0 {
			at, models = len(models), append(models, site.ModelQueue{Label: labelOf(kind, index, models), Kind: kind})
		}
		if slices.Contains(whole, index) {
			models[at].Cards++
		}
		models[at].Kind.Memory = min(models[at].Kind.Memory, kind.Memory)
	}
	slices.SortStableFunc(models, func(a, b site.ModelQueue) int { return b.Cards - a.Cards })
	models[0].Queue = parent
	for i := 1; i < len(models); i++ {
		models[i].Queue = site.CopyName(parent, models[i].Label)
		parents[models[i].Queue] = parent
	}
	return models
}

// labelOf returns a word for the model that none of the others has: a100, or else a100_80g.
func labelOf(kind site.Kind, firstCard int, others []site.ModelQueue) string {
	word := cmp.Or(site.ModelInName(kind.Model), "model")
	for _, label := range []string{word, fmt.Sprintf("%s_%.0fg", word, kind.Memory/(1<<30))} {
		if !slices.ContainsFunc(others, func(m site.ModelQueue) bool { return m.Label == label }) {
			return label
		}
	}
	return fmt.Sprint(word, "_card", firstCard)
}

func checkCountSuitsModels(s site.Site) error {
	whole := s.OfWholeCards()
	main := whole.Main()
	isPlainNumber := main.IsGeneral() && !main.Boolean && !main.IsRSMAP()
	if isPlainNumber && len(whole.Counts) == 1 && whole.SlotQueues == nil {
		return nil
	}
	return hint.Errorf("leave out --by-model, and give each model a count of its own, as in --count h100,t4",
		"--by-model needs the cards to be counted by one plain number that a queue can have. %s",
		survey.Describe(whole))
}
