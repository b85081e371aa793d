package accounting

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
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
}

func (t *total) amounts() Amounts {
	a := Amounts{Records: int(t.records), GPUSeconds: roundToTenths(t.gpuSeconds)}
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
	out := bufio.NewWriter(to) // Flush reports a failure
	writeLine := func(label func(Dimension) string, records, hours, idle, peak, energy, bar string) {
		for i, d := range s.By {
			_, _ = fmt.Fprintf(out, "%-*s  ", widths[i], text.Cut(label(d), widths[i]))
		}
		_, _ = fmt.Fprintf(out, "%7s  %10s  %4s  %11s  %10s%s\n", records, hours, idle, peak, energy, bar)
	}
	writeRow := func(label func(Dimension) string, bar string, a Amounts) {
		writeLine(label, strconv.Itoa(a.Records), hours(a.GPUSeconds), optional(a.Idle, "-", percent),
			optional(a.PeakMemory, "-", syntax.Size), optional(a.Energy, "-", kilowattHours), bar)
	}
	if period := s.Filter.String(); period != "" {
		_, _ = fmt.Fprintln(out, period)
	}
	bar := ""
	if layout.Bars {
		bar = "  █ used ░ idle"
	}
	heading := func(d Dimension) string { return strings.ToUpper(d.String()) }
	writeLine(heading, "RECORDS", "GPU HOURS", "IDLE", "PEAK MEMORY", "ENERGY KWH", bar)
	for _, t := range totals {
		if layout.Bars {
			bar = t.bar(most)
		}
		writeRow(func(d Dimension) string { return cmp.Or(s.label(t, d), "-") }, bar, t.amounts())
	}
	if layout.Total && len(totals) > 1 {
		writeRow(func(d Dimension) string { return map[Dimension]string{s.By[0]: "TOTAL"}[d] }, "", s.all.amounts())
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

// WriteCSV writes the sums as CSV. A name that a spreadsheet would take for a formula gets a
// leading apostrophe.
func (s *Sums) WriteCSV(to io.Writer) error {
	out := csv.NewWriter(to) // Error reports a failure
	plain := func(figure float64) string { return strconv.FormatFloat(figure, 'f', -1, 64) }
	var fields []string
	for _, d := range s.By {
		fields = append(fields, d.String())
	}
	_ = out.Write(append(fields, "records", "gpu_seconds", "idle_percent", "peak_memory_bytes", "energy_joules"))
	for _, t := range s.sorted() {
		for i, d := range s.By {
			if fields[i] = s.label(t, d); strings.IndexAny(strings.TrimSpace(fields[i]), "=+-@") == 0 {
				fields[i] = "'" + fields[i]
			}
		}
		a := t.amounts()
		_ = out.Write(append(fields, strconv.Itoa(a.Records), plain(a.GPUSeconds),
			optional(a.Idle, "", plain), optional(a.PeakMemory, "", plain), optional(a.Energy, "", plain)))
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
}

// row has the labels of the dimensions that are summed by.
type row struct {
	Job     uint32  `json:"job,omitempty"`
	User    *string `json:"user,omitempty"`
	Project *string `json:"project,omitempty"`
	Queue   *string `json:"queue,omitempty"`
	Model   *string `json:"model,omitempty"`
	Host    *string `json:"host,omitempty"`
	Month   *string `json:"month,omitempty"`
	Amounts
}

// WriteJSON writes the sums as one document, with a row on each line.
func (s *Sums) WriteJSON(to io.Writer, caveats Caveats) error {
	head, err := json.Marshal(struct {
		Version int `json:"version"`
		Period
		Caveats
		Total Amounts `json:"total"`
	}{1, s.Filter.Period, caveats, s.all.amounts()})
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
			t.job, shown[User], shown[Project], shown[Queue], shown[Model], shown[Host], shown[Month],
			t.amounts(),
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
