package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"

	"gpusensor/internal/admin/accounting"
)

// By is what a row is about.
type By string

// A Model is as in usage, where MIG instances and shares are apart. A CardModel includes them.
// Only a card that was out of service has a row.
const (
	Total      By = "total"
	CardModel  By = "card_model"
	Project    By = "project"
	Department By = "department"
	User       By = "user"
	Model      By = "model"
	Card       By = "card"
)

// Key names a row. Day is empty for the whole period, and Name where the records do not tell it.
type Key struct {
	Day  string `json:"day,omitempty"`
	By   By     `json:"by"`
	Name string `json:"name,omitempty"`
}

func (k Key) compare(other Key) int {
	order := []By{Total, CardModel, Project, Department, User, Model, Card}
	return cmp.Or(cmp.Compare(k.Day, other.Day), slices.Index(order, k.By)-slices.Index(order, other.By),
		cmp.Compare(k.Name, other.Name))
}

// Row has the figures that are known for its Key and apply to it.
type Row struct {
	Key
	Held    *float64 `json:"gpu_seconds,omitempty"`
	Charged *float64 `json:"charged_seconds,omitempty"`
	// Used and Idle make up the time held, but for that which was not sampled.
	Used        *float64 `json:"used_seconds,omitempty"`
	Idle        *float64 `json:"idle_seconds,omitempty"`
	IdlePercent *float64 `json:"idle_percent,omitempty"`
	Energy      *float64 `json:"energy_joules,omitempty"`
	// Failed is the time held on cards that failed under the job.
	Failed    *float64 `json:"failed_seconds,omitempty"`
	Installed *float64 `json:"installed_seconds,omitempty"`
	// HeldPercent is of the time installed, on the days that have both records and history.
	HeldPercent *float64 `json:"held_percent,omitempty"`
	// Faulty is the time out of service for a fault, and Drained any other that an administrator ordered.
	Faulty  *float64 `json:"faulty_seconds,omitempty"`
	Drained *float64 `json:"drained_seconds,omitempty"`
	// Jobs counts those that started and whose wait is known.
	Jobs        *float64 `json:"waited_jobs,omitempty"`
	MedianWait  *float64 `json:"median_wait_seconds,omitempty"`
	P90Wait     *float64 `json:"p90_wait_seconds,omitempty"`
	LongestWait *float64 `json:"longest_wait_seconds,omitempty"`
}

// WriteCSV writes the rows as one table, with the keys of the JSON for columns.
func (r Report) WriteCSV(to io.Writer) error {
	out := csv.NewWriter(to) // Error reports a failure
	_ = out.Write([]string{
		"day", "by", "name", "gpu_seconds", "charged_seconds", "used_seconds", "idle_seconds", "idle_percent",
		"energy_joules", "failed_seconds", "installed_seconds", "held_percent", "faulty_seconds", "drained_seconds",
		"waited_jobs", "median_wait_seconds", "p90_wait_seconds", "longest_wait_seconds",
	})
	for _, row := range r.Rows {
		fields := []string{row.Day, string(row.By), accounting.CSVName(row.Name)}
		for _, figure := range []*float64{
			row.Held, row.Charged, row.Used, row.Idle, row.IdlePercent,
			row.Energy, row.Failed, row.Installed, row.HeldPercent, row.Faulty, row.Drained,
			row.Jobs, row.MedianWait, row.P90Wait, row.LongestWait,
		} {
			if fields = append(fields, ""); figure != nil {
				fields[len(fields)-1] = strconv.FormatFloat(*figure, 'f', -1, 64)
			}
		}
		_ = out.Write(fields)
	}
	out.Flush()
	return out.Error()
}

// tally is a Row while it is added up.
type tally struct {
	hasRecords, hasHistory bool
	accounting.Time
	failed float64
	cardTime
	// comparedHeld and comparedInstalled are of the days that have both records and history.
	comparedHeld, comparedInstalled float64
	waits                           []float64
}

func (t *tally) addTime(sum accounting.Time, d day) {
	t.Held, t.Charged = t.Held+sum.Held, t.Charged+sum.Charged
	t.Sampled, t.Idle = t.Sampled+sum.Sampled, t.Idle+sum.Idle
	t.Joules, t.HasJoules = t.Joules+sum.Joules, t.HasJoules || sum.HasJoules
	if t.hasRecords = true; d.hasHistory {
		t.comparedHeld += sum.Held
	}
}

func (t *tally) addCard(c cardTime, d day) {
	t.installed, t.faulty, t.drained = t.installed+c.installed, t.faulty+c.faulty, t.drained+c.drained
	if t.hasHistory = true; d.hasRecords {
		t.comparedInstalled += c.installed
	}
}

func (t *tally) row(k Key, hasPrice bool) Row {
	known := func(isKnown bool, figure float64) *float64 {
		if !isKnown {
			return nil
		}
		return new(math.Round(figure*10) / 10)
	}
	isMeasured := t.Sampled > 0 || t.hasRecords && t.Held == 0
	r := Row{
		Key: k, Held: known(t.hasRecords, t.Held), Charged: known(t.hasRecords && hasPrice, t.Charged),
		Used: known(isMeasured, max(t.Sampled-t.Idle, 0)), Idle: known(isMeasured, t.Idle),
		IdlePercent: known(t.Sampled > 0, 100*t.Idle/t.Sampled),
		Energy:      known(t.HasJoules, t.Joules), Failed: known(t.hasRecords, t.failed),
		Installed:   known(t.hasHistory && k.By != Card, t.installed),
		HeldPercent: known(t.hasRecords && t.comparedInstalled > 0, 100*t.comparedHeld/t.comparedInstalled),
		Faulty:      known(t.hasHistory, t.faulty), Drained: known(t.hasHistory, t.drained),
	}
	if count := len(t.waits); count > 0 {
		slices.Sort(t.waits)
		within := func(percent int) *float64 { return &t.waits[(count*percent+99)/100-1] }
		r.Jobs, r.MedianWait, r.P90Wait, r.LongestWait = new(float64(count)), within(50), within(90), within(100)
	}
	return r
}
