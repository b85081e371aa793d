package status

import (
	"fmt"
	"strconv"
	"strings"

	"gpusensor/internal/text"
)

func scaled[N int | uint64 | float64](figure *N, divisor float64) *float64 {
	if figure == nil {
		return nil
	}
	return new(float64(*figure) / divisor)
}

func truth(holds bool) *float64 {
	if holds {
		return new(1.0)
	}
	return new(0.0)
}

var gpuMetrics = []struct {
	name, kind, help string
	read             func(GPU) *float64
}{
	{"memory_used_bytes", "gauge", "Memory in use.", func(g GPU) *float64 { return scaled(g.UsedBytes, 1) }},
	{"memory_total_bytes", "gauge", "Memory installed.", func(g GPU) *float64 { return scaled(g.TotalBytes, 1) }},
	{"utilization_ratio", "gauge", "Share of the time in which a kernel ran.", func(g GPU) *float64 { return scaled(g.Utilization, 100) }},
	{"temperature_celsius", "gauge", "Temperature.", func(g GPU) *float64 { return scaled(g.Celsius, 1) }},
	{"power_watts", "gauge", "Power draw.", func(g GPU) *float64 { return g.Watts }},
	{"energy_joules_total", "counter", "Energy since the driver was loaded.", func(g GPU) *float64 { return g.Joules }},
	{"processes", "gauge", "Compute processes.", func(g GPU) *float64 {
		if g.Processes == nil {
			return nil
		}
		return new(float64(len(g.Processes)))
	}},
	{"healthy", "gauge", "1 if the GPU is healthy.", func(g GPU) *float64 { return truth(g.Healthy) }},
	{"drained", "gauge", "1 if an administrator has drained the GPU.", func(g GPU) *float64 { return truth(g.Drained) }},
	{"held", "gauge", "1 if a job holds the GPU.", func(g GPU) *float64 { return truth(g.Holder != nil) }},
}

// Metrics returns the host in Prometheus' text format. The job's label is sge_job, because
// Prometheus has its own use for "job".
func (h Host) Metrics() string {
	var out strings.Builder
	fmt.Fprintf(&out, "# HELP gpusensor_up 1 if the driver could be read.\n# TYPE gpusensor_up gauge\ngpusensor_up %v\n", *truth(h.Error == ""))
	quote := func(value string) string { return strconv.Quote(text.Line(value)) } // which leaves only \" and \\ to escape
	for _, metric := range gpuMetrics {
		header := fmt.Sprintf("# HELP gpusensor_gpu_%[1]s %[2]s\n# TYPE gpusensor_gpu_%[1]s %[3]s\n", metric.name, metric.help, metric.kind)
		for _, g := range h.GPUs {
			value := metric.read(g)
			if value == nil {
				continue
			}
			labels := fmt.Sprintf(`gpu="%d",uuid=%s,model=%s`, g.Index, quote(g.UUID), quote(g.Model))
			if g.Holder != nil {
				labels += fmt.Sprintf(`,sge_job="%s",user=%s`, g.Holder.JobID, quote(g.Holder.User))
			}
			fmt.Fprintf(&out, "%sgpusensor_gpu_%s{%s} %s\n", header, metric.name, labels, strconv.FormatFloat(*value, 'f', -1, 64))
			header = ""
		}
	}
	return out.String()
}
