// Package usage records what jobs did with their GPUs: in a Tally while they run, then in the
// host's log, and from there in a Folder that all hosts share.
package usage

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"gpusensor/internal/gridengine/qstat"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// formatVersion 2 added Labels, each card's figures, and parts of cards.
const formatVersion = 2

// Record is one line of the log: one run of a job or array task on one host. A figure that was
// not sampled is nil.
type Record struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	Job     int    `json:"job"`
	Task    int    `json:"task"`
	User    string `json:"user"`
	Labels
	GPUs    []GPU     `json:"gpus"`
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	// Figures has the mean and the energy of all whole cards, and the most memory on any one GPU.
	Figures
	// Incidents has a sentence for each thing that happened to one of the cards.
	Incidents []string `json:"incidents,omitempty"`
	// EndedIdle says why the job was ended for its idle cards.
	EndedIdle string `json:"ended_idle,omitempty"`
	// Elsewhere is in the record of the master host.
	Elsewhere []Booking `json:"elsewhere,omitempty"`
	// NoTask marks the time before a parallel job's first task on another host. That host's sensor
	// writes such a record. If it has not, as for a short job, a reader makes it from the Booking.
	NoTask bool `json:"no_task,omitempty"`
	// Running marks the figures so far of a job that has not ended. CutShort marks those of a
	// job whose end was not seen, as when its host crashed.
	Running  bool `json:"running,omitempty"`
	CutShort bool `json:"cut_short,omitempty"`
}

// Labels are what Grid Engine says about a job.
type Labels struct {
	Project    string `json:"project,omitempty"`
	Department string `json:"department,omitempty"`
	Queue      string `json:"queue,omitempty"`
	Name       string `json:"name,omitempty"`
	// Array marks a task of an array, and Parallel a job that may have other hosts.
	Array    bool `json:"array,omitempty"`
	Parallel bool `json:"parallel,omitempty"`
	// Hosts is how many the job has, if several. Only its master host knows.
	Hosts int `json:"hosts,omitempty"`
	// Submitted is in Unix seconds. It tells jobs that have had the same number apart.
	Submitted int64 `json:"submitted,omitempty"`
}

// LabelsOf returns those that qmaster tells. The queue is the one with most of the slots at the place.
func LabelsOf(titles qstat.Titles, place site.Place) Labels {
	labels := Labels{
		Project: text.Cut(titles.Project, 100), Department: text.Cut(titles.Department, 100),
		Name: text.Cut(titles.Name, 100), Submitted: max(titles.Submitted.Unix(), 0),
	}
	if len(place.Queues) > 0 {
		bySlots := func(a, b string) int { return place.Queues[a] - place.Queues[b] }
		labels.Queue = slices.MaxFunc(slices.Sorted(maps.Keys(place.Queues)), bySlots)
	}
	return labels
}

// Booking is the cards that a parallel job was charged on one of its other hosts.
type Booking struct {
	Host  string `json:"host"`
	Cards int    `json:"cards"`
}

// Figures are what was measured. A part of a card has no Energy, and a MeanUtilization only if it
// is a MIG instance whose own the driver tells.
type Figures struct {
	MeanUtilization *float64 `json:"mean_utilization_percent,omitempty"`
	PeakMemory      *uint64  `json:"peak_memory_bytes,omitempty"`
	Energy          *float64 `json:"energy_joules,omitempty"`
}

// GPU is a card, a MIG instance or a share that a job was granted.
type GPU struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	Model string `json:"model,omitempty"`
	// Profile is that of a MIG instance, and Share marks a share. Fraction is how much of its card either is.
	Profile  string  `json:"profile,omitempty"`
	Share    bool    `json:"share,omitempty"`
	Fraction float64 `json:"fraction,omitempty"`
	// Memory is how much the job could use.
	Memory uint64 `json:"memory_bytes,omitempty"`
	Figures
	// Samples counts the periods between load reports, and BusySamples those that were not all idle.
	Samples     int     `json:"samples,omitempty"`
	BusySamples int     `json:"busy_samples,omitempty"`
	History     History `json:"history,omitempty"`
	// Slow is the cause for which its card was slow, for SlowSeconds of the job's time.
	Slow        string  `json:"slow,omitempty"`
	SlowSeconds float64 `json:"slow_seconds,omitempty"`
	// Failed says that its card has failed under the job.
	Failed bool `json:"failed,omitempty"`
}

// IsWhole reports whether it is a whole card.
func (g *GPU) IsWhole() bool { return !g.Share && g.Profile == "" }

// HasUtilization reports whether its History is one of utilisation, and not of memory.
func (g *GPU) HasUtilization() bool { return g.IsWhole() || g.MeanUtilization != nil }

// Cards returns how many cards it counts as.
func (g *GPU) Cards() float64 {
	if g.IsWhole() {
		return 1
	}
	return g.Fraction
}

// Kind returns the model and, for a part of a card, what part it is.
func (g *GPU) Kind() string {
	switch {
	case g.Share:
		return g.Model + " share"
	case g.Profile != "":
		return g.Model + " " + g.Profile
	}
	return g.Model
}

// Noun returns what it is called in a sentence.
func (g *GPU) Noun() string {
	switch {
	case g.Share:
		return "share"
	case g.Profile != "":
		return "MIG instance"
	}
	return "GPU"
}

// End returns when the job ended or, if it runs, when it was last sampled.
func (r *Record) End() time.Time { return r.Start.Add(time.Duration(r.Seconds * float64(time.Second))) }

var identitySeed = maphash.MakeSeed()

// Identity is the same, within this process, for all copies of a record and for its figures so far.
func (r *Record) Identity() uint64 {
	type run struct {
		host, user string
		job, task  int
		start      int64
	}
	return maphash.Comparable(identitySeed, run{r.Host, r.User, r.Job, r.Task, r.Start.Unix()})
}

func (r Record) line() []byte {
	line, _ := json.Marshal(r) // its figures are finite
	return append(line, '\n')
}

// Held returns what the job held, such as "2 GPUs and 1 share".
func (r Record) Held() string {
	var nouns, counted []string
	counts := map[string]int{}
	for i := range r.GPUs {
		noun := r.GPUs[i].Noun()
		if counts[noun]++; !slices.Contains(nouns, noun) {
			nouns = append(nouns, noun)
		}
	}
	for _, noun := range nouns {
		counted = append(counted, text.Count(counts[noun], noun))
	}
	return strings.Join(counted, " and ")
}

// Slowdowns returns a sentence for each of its cards that was slow.
func (r Record) Slowdowns() (sentences []string) {
	for _, g := range r.GPUs {
		if g.Slow != "" {
			seconds := func(n float64) time.Duration { return time.Duration(math.Round(n)) * time.Second }
			sentences = append(sentences, fmt.Sprintf("GPU %d was slow (%s) for %v of %v",
				g.Index, g.Slow, seconds(g.SlowSeconds), seconds(r.Seconds)))
		}
	}
	return slices.Compact(sentences)
}

// Summary returns the record as a line for the job's owner.
func (r Record) Summary() string {
	parts := []string{fmt.Sprintf("%s for %v", r.Held(), time.Duration(r.Seconds)*time.Second)}
	if r.MeanUtilization != nil {
		parts = append(parts, fmt.Sprintf("mean utilisation %.0f%%", *r.MeanUtilization))
	}
	if r.PeakMemory != nil {
		parts = append(parts, "peak memory "+syntax.Size(float64(*r.PeakMemory)))
	}
	if r.Energy != nil {
		parts = append(parts, fmt.Sprintf("energy %.1f Wh", *r.Energy/3600))
	}
	return "gpusensor: " + strings.Join(parts, ", ")
}
