package usage

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

// row is a Total as it is printed. A figure that none of its records had is nil.
type row struct {
	Job        int      `json:"job,omitempty"`
	User       string   `json:"user"`
	Records    int      `json:"records"`
	GPUSeconds float64  `json:"gpu_seconds"`
	Idle       *float64 `json:"idle_percent,omitempty"`
	PeakMemory *uint64  `json:"peak_memory_bytes,omitempty"`
	Energy     *float64 `json:"energy_joules,omitempty"`
}

func roundToTenths(figure float64) float64 { return math.Round(figure*10) / 10 }

func (t *Total) row() row {
	r := row{Job: t.Job, User: text.Line(t.User), Records: t.Records, GPUSeconds: roundToTenths(t.GPUSeconds)}
	if t.SampledSeconds > 0 {
		r.Idle = new(roundToTenths(100 * t.IdleSeconds / t.SampledSeconds))
	}
	if t.PeakMemory.Known {
		r.PeakMemory = &t.PeakMemory.Value
	}
	if t.Joules.Known {
		r.Energy = new(roundToTenths(t.Joules.Value))
	}
	return r
}

func optional[N uint64 | float64](figure *N, missing string, format func(float64) string) string {
	if figure == nil {
		return missing
	}
	return format(float64(*figure))
}

// columns returns those to print: the job's only in sums by job.
func (s *Sums) columns(job string, others ...string) []string {
	if s.ByJob {
		return append([]string{job}, others...)
	}
	return others
}

// WriteTable writes the sums in columns of fixed width.
func (s *Sums) WriteTable(to io.Writer) error {
	out := bufio.NewWriter(to)
	writeLine := func(job, user string, figures ...string) {
		columns := s.columns(fmt.Sprintf("%-10s", job), fmt.Sprintf("%-20s", text.Cut(user, 20)))
		for _, figure := range figures {
			columns = append(columns, fmt.Sprintf("%11s", figure))
		}
		_, _ = out.WriteString(strings.Join(columns, " ") + "\n") // Flush reports a failure
	}
	writeLine("JOB", "USER", "RECORDS", "GPU HOURS", "IDLE", "PEAK MEMORY", "ENERGY KWH")
	for _, total := range s.sorted() {
		r := total.row()
		writeLine(strconv.Itoa(r.Job), r.User, strconv.Itoa(r.Records), fmt.Sprintf("%.2f", r.GPUSeconds/3600),
			optional(r.Idle, "-", func(percent float64) string { return fmt.Sprintf("%.0f%%", percent) }),
			optional(r.PeakMemory, "-", syntax.Size),
			optional(r.Energy, "-", func(joules float64) string { return fmt.Sprintf("%.2f", joules/3.6e6) }))
	}
	return out.Flush()
}

// WriteCSV writes the sums as CSV. A user name that a spreadsheet would take for a formula
// gets a leading apostrophe.
func (s *Sums) WriteCSV(to io.Writer) error {
	out := csv.NewWriter(to)
	writeLine := func(job string, others ...string) {
		_ = out.Write(s.columns(job, others...)) // Error reports a failure
	}
	plain := func(figure float64) string { return strconv.FormatFloat(figure, 'f', -1, 64) }
	writeLine("job", "user", "records", "gpu_seconds", "idle_percent", "peak_memory_bytes", "energy_joules")
	for _, total := range s.sorted() {
		r := total.row()
		if strings.IndexAny(strings.TrimSpace(r.User), "=+-@") == 0 {
			r.User = "'" + r.User
		}
		writeLine(strconv.Itoa(r.Job), r.User, strconv.Itoa(r.Records), plain(r.GPUSeconds),
			optional(r.Idle, "", plain), optional(r.PeakMemory, "", plain), optional(r.Energy, "", plain))
	}
	out.Flush()
	return out.Error()
}

// WriteJSON writes the sums as one document, with a row on each line.
func (s *Sums) WriteJSON(to io.Writer) error {
	out := bufio.NewWriter(to)
	_, _ = out.WriteString(`{"version": 1, "rows": [`) // Flush reports a failure
	separator := "\n"
	for _, total := range s.sorted() {
		line, err := json.Marshal(total.row())
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator + string(line))
		separator = ",\n"
	}
	_, _ = out.WriteString("\n]}\n")
	return out.Flush()
}
