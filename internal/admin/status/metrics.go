package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/sys/list"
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

// metric is a family of series, one for each Subject that has the figure.
type metric[Subject any] struct {
	name, kind, help string
	read             func(Subject) *float64
}

// cardMetrics exist twice: as gpusensor_card_*, and with the holder in their labels as gpusensor_gpu_*.
var cardMetrics = []metric[GPU]{
	{"memory_used_bytes", "gauge", "Memory in use.", func(g GPU) *float64 { return scaled(g.UsedBytes, 1) }},
	{"memory_total_bytes", "gauge", "Memory installed.", func(g GPU) *float64 { return scaled(g.TotalBytes, 1) }},
	{"utilization_ratio", "gauge",
		"Share of the time in which its busiest engine worked; while it is held, over the last load interval.",
		func(g GPU) *float64 { return scaled(g.Utilization, 100) }},
	{"temperature_celsius", "gauge", "Temperature.", func(g GPU) *float64 { return scaled(g.Celsius, 1) }},
	{"power_watts", "gauge", "Power draw.", func(g GPU) *float64 { return g.Watts }},
	{"energy_joules_total", "counter", "Energy since the driver was loaded.", func(g GPU) *float64 { return g.Joules }},
	{"processes", "gauge", "Processes, apart from residents.", func(g GPU) *float64 {
		if g.Processes == nil {
			return nil
		}
		return new(float64(len(g.Processes)))
	}},
	{"healthy", "gauge", "1 if the GPU is healthy.", func(g GPU) *float64 { return truth(g.Healthy) }},
	{"drained", "gauge", "1 if an administrator has drained the GPU.", func(g GPU) *float64 { return truth(g.Drained) }},
	{"held", "gauge", "1 if a job holds the GPU or a part of it.",
		func(g GPU) *float64 { return truth(len(g.held()) > 0) }},
}

var moreCardMetrics = []metric[GPU]{
	{"slow", "gauge", "1 if the GPU has a hardware slowdown that lasts.",
		func(g GPU) *float64 { return truth(g.Slow != "") }},
	{"corrected_ecc_errors_total", "counter", "Memory errors that ECC has corrected since the driver was loaded.",
		func(g GPU) *float64 { return scaled(g.CorrectedECC, 1) }},
	{"uncorrected_ecc_errors_total", "counter", "Memory errors that ECC could not correct since the driver was loaded.",
		func(g GPU) *float64 { return scaled(g.UncorrectedECC, 1) }},
	{"idle_seconds", "gauge", "How long all holders of the GPU have been idle; 0 if it has none.", func(g GPU) *float64 {
		times := list.Map(g.held(), func(r row) float64 { return *idleSeconds(r) })
		if times == nil {
			return new(0.0)
		}
		return new(slices.Min(times))
	}},
	{"shareable_bytes", "gauge", "What the shares of a shared GPU may add up to.", func(g GPU) *float64 {
		if g.ShareableBytes == 0 {
			return nil
		}
		return new(float64(g.ShareableBytes))
	}},
	{"shared_bytes", "gauge", "What the shares of a shared GPU add up to.", func(g GPU) *float64 {
		if g.ShareableBytes == 0 {
			return nil
		}
		sum := 0.0
		for _, share := range g.Shares {
			sum += float64(*share.TotalBytes)
		}
		return &sum
	}},
}

var slowMetrics = []metric[GPU]{
	{"slow_info", "gauge", "1 for each slow GPU, with the cause.", func(GPU) *float64 { return new(1.0) }},
}

var xidMetrics = []metric[int]{{"xid_errors_total", "counter", "XIDs that the GPU has raised in this host, by their number.",
	func(count int) *float64 { return new(float64(count)) }}}

func usedBytes(r row) *float64   { return scaled(r.UsedBytes, 1) }
func totalBytes(r row) *float64  { return scaled(r.TotalBytes, 1) }
func idleSeconds(r row) *float64 { return cmp.Or(scaled(r.IdleSeconds, 1), new(0.0)) }

var instanceMetrics = []metric[row]{
	{"memory_used_bytes", "gauge", "Memory in use on the MIG instance.", usedBytes},
	{"memory_total_bytes", "gauge", "Memory of the MIG instance.", totalBytes},
	{"utilization_ratio", "gauge", "Utilisation of a held MIG instance over the last load interval.",
		func(r row) *float64 { return r.utilization }},
	{"held", "gauge", "1 if a job holds the MIG instance.", func(r row) *float64 { return truth(r.Holder != nil) }},
}

var holderMetrics = []metric[row]{
	{"info", "gauge", "1 for each job that holds a GPU, a MIG instance or a share.",
		func(row) *float64 { return new(1.0) }},
	{"idle_seconds", "gauge", "How long the job has been idle on what it holds.", idleSeconds},
	{"memory_used_bytes", "gauge", "Memory in use on what the job holds.", usedBytes},
	{"memory_total_bytes", "gauge", "Memory of what the job holds.", totalBytes},
}

var hostMetrics = []metric[Host]{
	{"up", "gauge", "1 if the driver could be read.", func(h Host) *float64 { return truth(h.Error == "") }},
	{"missing_cards", "gauge", "GPUs that the host has had, and that the driver no longer lists.",
		func(h Host) *float64 { return new(float64(h.Missing)) }},
	{"unconfined_jobs", "gauge", "Running jobs that can open other jobs' GPUs.",
		func(h Host) *float64 { return new(float64(len(h.Unconfined))) }},
	{"last_report_timestamp_seconds", "gauge", "When the load sensor last reported to Grid Engine.", func(h Host) *float64 {
		if h.LastReport.IsZero() {
			return nil
		}
		return new(float64(h.LastReport.Unix()))
	}},
}

// series is a Subject with its labels, braces included.
type series[Subject any] struct {
	labels  string
	subject Subject
}

func labelled[Subject any](subject Subject, labels ...string) series[Subject] {
	return series[Subject]{"{" + strings.Join(labels, ",") + "}", subject}
}

// label has only \" and \\ to escape in a Line.
func label(name, value string) string { return name + "=" + strconv.Quote(text.Line(value)) }

// labels calls the job sge_job, because Prometheus has its own use for "job".
func (h Holder) labels() string { return label("sge_job", h.String()) + "," + label("user", h.User) }

func (i Instance) labels() string {
	return label("mig_uuid", i.UUID) + "," + label("profile", i.Profile)
}

func write[Subject any](out *strings.Builder, prefix string, metrics []metric[Subject], all []series[Subject]) {
	for _, m := range metrics {
		header := fmt.Sprintf("# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", prefix+m.name, m.help, m.kind)
		for _, s := range all {
			if value := m.read(s.subject); value != nil {
				figure := strconv.FormatFloat(*value, 'f', -1, 64)
				fmt.Fprintf(out, "%s%s%s %s\n", header, prefix+m.name, s.labels, figure)
				header = ""
			}
		}
	}
}

// Metrics returns the host in Prometheus' text format.
func (h Host) Metrics() string {
	var cards, slow, cardsWithHolders []series[GPU]
	var instances, holders []series[row]
	var xids []series[int]
	for _, g := range h.GPUs {
		card := label("gpu", strconv.Itoa(g.Index)) + "," + label("uuid", g.UUID) + "," + label("model", g.Model)
		cards = append(cards, labelled(g, card))
		if g.Slow != "" {
			slow = append(slow, labelled(g, card, label("cause", g.Slow)))
		}
		for _, x := range g.XIDs {
			xids = append(xids, labelled(x.Count, card, label("xid", strconv.Itoa(x.Code))))
		}
		if g.Holder != nil {
			cardsWithHolders = append(cardsWithHolders, labelled(g, card, g.Holder.labels()))
		} else {
			cardsWithHolders = append(cardsWithHolders, labelled(g, card))
		}
		for _, r := range g.rows() {
			if r.instance != nil {
				instances = append(instances, labelled(r, card, r.instance.labels()))
			}
		}
		for _, r := range g.held() {
			unit := label("holds", "card")
			if r.instance != nil {
				unit = label("holds", "instance") + "," + r.instance.labels()
			} else if r.isShare {
				unit = label("holds", "share")
			}
			holders = append(holders, labelled(r, card, r.Holder.labels(), unit))
		}
	}
	var out strings.Builder
	write(&out, "gpusensor_", hostMetrics, []series[Host]{{subject: h}})
	write(&out, "gpusensor_card_", slices.Concat(cardMetrics, moreCardMetrics), cards)
	write(&out, "gpusensor_card_", slowMetrics, slow)
	write(&out, "gpusensor_card_", xidMetrics, xids)
	write(&out, "gpusensor_instance_", instanceMetrics, instances)
	write(&out, "gpusensor_holder_", holderMetrics, holders)
	write(&out, "gpusensor_gpu_", cardMetrics, cardsWithHolders)
	return out.String()
}
