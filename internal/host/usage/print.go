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

// row is a Total as it is published. What no record had is nil.
type row struct {
	Job        int      `json:"job,omitempty"`
	User       string   `json:"user"`
	Records    int      `json:"records"`
	GPUSeconds float64  `json:"gpu_seconds"`
	Idle       *float64 `json:"idle_percent,omitempty"`
	PeakMemory *uint64  `json:"peak_memory_bytes,omitempty"`
	Energy     *float64 `json:"energy_joules,omitempty"`
}

func (s *Sums) rows(each func(row) error) error {
	tenths := func(figure float64) float64 { return math.Round(figure*10) / 10 }
	return s.Each(func(t Total) error {
		r := row{Job: t.Job, User: text.Line(t.User), Records: t.Records, GPUSeconds: tenths(t.GPUSeconds)}
		if t.SampledSeconds > 0 {
			r.Idle = new(tenths(100 * t.IdleSeconds / t.SampledSeconds))
		}
		if t.PeakMemory.Known {
			r.PeakMemory = &t.PeakMemory.Value
		}
		if t.Joules.Known {
			r.Energy = new(tenths(t.Joules.Value))
		}
		return each(r)
	})
}

func optional[N uint64 | float64](figure *N, missing string, format func(float64) string) string {
	if figure == nil {
		return missing
	}
	return format(float64(*figure))
}

// withoutJob drops the first column from sums by user.
func (s *Sums) withoutJob(columns ...string) []string {
	if s.ByJob {
		return columns
	}
	return columns[1:]
}

// WriteTable has columns of fixed width, since rows are not kept to measure them.
func (s *Sums) WriteTable(to io.Writer) error {
	out := bufio.NewWriter(to)
	line := func(job, user string, figures ...string) error {
		columns := s.withoutJob(fmt.Sprintf("%-10s", job), fmt.Sprintf("%-20s", text.Cut(user, 20)))
		for _, figure := range figures {
			columns = append(columns, fmt.Sprintf("%11s", figure))
		}
		_, err := out.WriteString(strings.Join(columns, " ") + "\n")
		return err
	}
	_ = line("JOB", "USER", "RECORDS", "GPU HOURS", "IDLE", "PEAK MEMORY", "ENERGY KWH") // Flush reports a failure
	err := s.rows(func(r row) error {
		return line(strconv.Itoa(r.Job), r.User, strconv.Itoa(r.Records), fmt.Sprintf("%.2f", r.GPUSeconds/3600),
			optional(r.Idle, "-", func(percent float64) string { return fmt.Sprintf("%.0f%%", percent) }),
			optional(r.PeakMemory, "-", syntax.Size),
			optional(r.Energy, "-", func(joules float64) string { return fmt.Sprintf("%.2f", joules/3.6e6) }))
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// WriteCSV keeps a user's name from being taken for a formula.
func (s *Sums) WriteCSV(to io.Writer) error {
	out := csv.NewWriter(to)
	plain := func(figure float64) string { return strconv.FormatFloat(figure, 'f', -1, 64) }
	_ = out.Write(s.withoutJob("job", "user", "records", "gpu_seconds", "idle_percent", "peak_memory_bytes", "energy_joules")) // as above
	err := s.rows(func(r row) error {
		if strings.IndexAny(strings.TrimSpace(r.User), "=+-@") == 0 {
			r.User = "'" + r.User
		}
		return out.Write(s.withoutJob(strconv.Itoa(r.Job), r.User, strconv.Itoa(r.Records), plain(r.GPUSeconds),
			optional(r.Idle, "", plain), optional(r.PeakMemory, "", plain), optional(r.Energy, "", plain)))
	})
	if out.Flush(); err != nil {
		return err
	}
	return out.Error()
}

// WriteJSON writes one document, with a row on each line.
func (s *Sums) WriteJSON(to io.Writer) error {
	out := bufio.NewWriter(to)
	_, _ = out.WriteString(`{"version": 1, "rows": [`) // Flush reports a failure
	separator := "\n"
	err := s.rows(func(r row) error {
		line, err := json.Marshal(r)
		_, _ = out.WriteString(separator + string(line))
		separator = ",\n"
		return err
	})
	if err != nil {
		return err
	}
	_, _ = out.WriteString("\n]}\n")
	return out.Flush()
}
