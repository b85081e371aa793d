package accounting

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// Amounts are a total as it is printed. A figure that none of its records had is nil.
type Amounts struct {
	Records    int      `json:"records"`
	GPUSeconds float64  `json:"gpu_seconds"`
	Idle       *float64 `json:"idle_percent,omitempty"`
	PeakMemory *uint64  `json:"peak_memory_bytes,omitempty"`
	Energy     *float64 `json:"energy_joules,omitempty"`
	// Charged is in seconds, and nil where the price is not known.
	Charged *float64 `json:"charged_seconds,omitempty"`
}

// showsCharge reports whether the charge, as it is printed, differs from the hours held.
func (a Amounts) showsCharge() bool {
	return a.Charged != nil && *a.Charged != a.GPUSeconds && hours(*a.Charged) != hours(a.GPUSeconds)
}

// amounts takes the price at which the total was added up.
func (t *total) amounts(price *Price) Amounts {
	a := Amounts{Records: int(t.records), GPUSeconds: roundToTenths(t.gpuSeconds)}
	if price != nil {
		a.Charged = new(roundToTenths(t.chargedSeconds))
	}
	if t.sampledSeconds > 0 {
		a.Idle = new(roundToTenths(100 * t.idleShare()))
	}
	if t.hasPeak {
		a.PeakMemory = &t.peak
	}
	if t.hasJoules {
		a.Energy = new(roundToTenths(t.joules))
	}
	return a
}

// label returns a row's value in a dimension as plain text; "" where its records do not tell.
func (s *Sums) label(t *total, d Dimension) string {
	if d == Job {
		return strconv.Itoa(int(t.job))
	}
	return text.Line(s.labels[t.labels][d])
}

// Layout is what a table has beyond its rows.
type Layout struct{ Total, Bars bool }

// WriteTable writes the sums in columns, row by row: a text.Table would hold a million of them in memory.
func (s *Sums) WriteTable(to io.Writer, layout Layout) error {
	const maxLabel = 40
	totals, widths, most := s.sorted(), make([]int, len(s.By)), 0.0
	for i, d := range s.By {
		widths[i] = max(len(d.String()), len("TOTAL"))
		for _, t := range totals {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(s.label(t, d)), maxLabel))
			most = max(most, t.gpuSeconds)
		}
	}
	showsCharge := slices.ContainsFunc(totals, func(t *total) bool {
		return t.chargedSeconds != t.gpuSeconds && t.amounts(s.Price).showsCharge()
	})
	out := bufio.NewWriter(to) // Flush reports a failure
	writeLine := func(label func(Dimension) string, records, hours, idle, peak, energy, charge, bar string) {
		for i, d := range s.By {
			_, _ = fmt.Fprintf(out, "%-*s  ", widths[i], text.Cut(label(d), widths[i]))
		}
		_, _ = fmt.Fprintf(out, "%7s  %10s  %4s  %11s  %10s%s%s\n", records, hours, idle, peak, energy, charge, bar)
	}
	writeRow := func(label func(Dimension) string, bar string, a Amounts) {
		charge := ""
		if showsCharge {
			charge = fmt.Sprintf("  %13s", hours(*a.Charged))
		}
		writeLine(label, strconv.Itoa(a.Records), hours(a.GPUSeconds), optional(a.Idle, "-", percent),
			optional(a.PeakMemory, "-", syntax.Size), optional(a.Energy, "-", kilowattHours), charge, bar)
	}
	if period := s.Filter.String(); period != "" {
		_, _ = fmt.Fprintln(out, period)
	}
	charge, bar := "", ""
	if showsCharge {
		charge = "  CHARGED HOURS"
	}
	if layout.Bars {
		bar = "  █ used ░ idle"
	}
	heading := func(d Dimension) string { return strings.ToUpper(d.String()) }
	writeLine(heading, "RECORDS", "GPU HOURS", "IDLE", "PEAK MEMORY", "ENERGY KWH", charge, bar)
	for _, t := range totals {
		if layout.Bars {
			bar = t.bar(most)
		}
		writeRow(func(d Dimension) string { return cmp.Or(s.label(t, d), "-") }, bar, t.amounts(s.Price))
	}
	if layout.Total && len(totals) > 1 {
		totalLabel := func(d Dimension) string { return map[Dimension]string{s.By[0]: "TOTAL"}[d] }
		writeRow(totalLabel, "", s.all.amounts(s.Price))
	}
	return out.Flush()
}

// bar is as long as the row's GPU time is of the most that any row has. A row that was never sampled
// is neither used nor idle.
func (t *total) bar(most float64) string {
	const width = 16
	if t.gpuSeconds <= 0 {
		return ""
	}
	length := max(math.Round(width*(t.gpuSeconds/most)), 1)
	if t.sampledSeconds == 0 {
		return "  " + strings.Repeat("·", int(length))
	}
	idle := min(math.Round(length*t.idleShare()), length)
	return "  " + strings.Repeat("█", int(length-idle)) + strings.Repeat("░", int(idle))
}

// CSVName gives a name that a spreadsheet would take for a formula a leading apostrophe.
func CSVName(name string) string {
	if strings.IndexAny(strings.TrimSpace(name), "=+-@") == 0 {
		return "'" + name
	}
	return name
}

// WriteCSV writes the sums as CSV.
func (s *Sums) WriteCSV(to io.Writer) error {
	out := csv.NewWriter(to) // Error reports a failure
	plain := func(figure float64) string { return strconv.FormatFloat(figure, 'f', -1, 64) }
	var fields []string
	for _, d := range s.By {
		fields = append(fields, d.String())
	}
	_ = out.Write(append(fields,
		"records", "gpu_seconds", "idle_percent", "peak_memory_bytes", "energy_joules", "charged_seconds"))
	for _, t := range s.sorted() {
		for i, d := range s.By {
			fields[i] = CSVName(s.label(t, d))
		}
		a := t.amounts(s.Price)
		_ = out.Write(append(fields, strconv.Itoa(a.Records), plain(a.GPUSeconds), optional(a.Idle, "", plain),
			optional(a.PeakMemory, "", plain), optional(a.Energy, "", plain), optional(a.Charged, "", plain)))
	}
	out.Flush()
	return out.Error()
}

// Caveats say what an answer may lack.
type Caveats struct {
	Lacking []Gap `json:"lacking,omitempty"`
	// HostsUnchecked says why the folder was not compared with the cluster's hosts.
	HostsUnchecked string `json:"hosts_unchecked,omitempty"`
	// Skipped counts the damaged lines and files.
	Skipped int `json:"skipped,omitempty"`
	// ChargeUnknown says why the weights could not be read.
	ChargeUnknown string `json:"charge_unknown,omitempty"`
}

// row has the labels of the dimensions that are summed by.
type row struct {
	Job        uint32  `json:"job,omitempty"`
	User       *string `json:"user,omitempty"`
	Project    *string `json:"project,omitempty"`
	Department *string `json:"department,omitempty"`
	Queue      *string `json:"queue,omitempty"`
	Model      *string `json:"model,omitempty"`
	Host       *string `json:"host,omitempty"`
	Month      *string `json:"month,omitempty"`
	Day        *string `json:"day,omitempty"`
	Amounts
}

// WriteJSON writes the sums as one document, with a row on each line.
func (s *Sums) WriteJSON(to io.Writer, caveats Caveats) error {
	head, err := json.Marshal(struct {
		Version int `json:"version"`
		Period
		Caveats
		Total Amounts `json:"total"`
	}{1, s.Filter.Period, caveats, s.all.amounts(s.Price)})
	if err != nil {
		return err
	}
	out := bufio.NewWriter(to) // Flush reports a failure
	_, _ = out.WriteString(text.Line(strings.TrimSuffix(string(head), "}")) + `,"rows":[`)
	separator := "\n"
	for _, t := range s.sorted() {
		var shown [Job + 1]*string
		for _, d := range s.By {
			shown[d] = new(s.label(t, d))
		}
		line, err := json.Marshal(row{
			t.job, shown[User], shown[Project], shown[Department], shown[Queue], shown[Model], shown[Host],
			shown[Month], shown[Day], t.amounts(s.Price),
		})
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator + string(line))
		separator = ",\n"
	}
	_, _ = out.WriteString("\n]}\n")
	return out.Flush()
}
