package driver

import (
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
)

// Work is how busy a card or an instance has been since a Probe's Since.
type Work struct {
	// Percent is the mean utilisation, as in gpu.State, over the time that is Covered. That is
	// less than was asked for where the driver has forgotten the rest.
	Percent gpu.Reading[float64]
	Covered time.Duration
	// Until is the next Probe's Since.
	Until time.Time
	// Polled says that Percent is one reading of the moment, and so must be asked for often.
	Polled bool
}

// MaxSpan is the most time that one reading stands for. The driver's cover a second or less.
const MaxSpan = 2 * time.Second

// engine is a part of a card that the driver tells the utilisation of, apart from its cores.
type engine struct {
	samples nvml.SamplingType
	read    func(nvml.Device) (percent, period uint32, code nvml.Return)
}

var videoEngines = []engine{
	{nvml.ENC_UTILIZATION_SAMPLES, nvml.Device.GetEncoderUtilization},
	{nvml.DEC_UTILIZATION_SAMPLES, nvml.Device.GetDecoderUtilization},
}

var memoryEngine = engine{nvml.MEMORY_UTILIZATION_SAMPLES,
	func(handle nvml.Device) (percent, period uint32, code nvml.Return) {
		rates, code := handle.GetUtilizationRates()
		return rates.Memory, 0, code
	}}

// now is 0 for an engine that the card lacks.
func (e engine) now(handle nvml.Device) gpu.Reading[int] {
	percent, _, code := e.read(handle)
	if code == nvml.ERROR_NOT_SUPPORTED {
		return gpu.Known(0)
	}
	return knownInt(percent, code)
}

// memoryShowsWork is false while a display reads the card's memory for each frame. That keeps
// an idle card's a quarter of the time busy.
func (c *card) memoryShowsWork() bool { return !c.DisplayActive.Value }

// utilization returns that of the card's busiest engine now. An engine that cannot be read may
// be at work, so the card is then not known to be at 0.
func (c *card) utilization(rates gpu.Reading[nvml.Utilization]) gpu.Reading[int] {
	percent, allKnown := int(rates.Value.Gpu), true
	if c.memoryShowsWork() {
		percent = max(percent, int(rates.Value.Memory))
	}
	if isEmpty := c.last.complete && c.last.processes == nil; rates.Known && !isEmpty {
		for _, e := range videoEngines {
			reading := e.now(c.handle)
			percent, allKnown = max(percent, reading.Value), allKnown && reading.Known
		}
	}
	return gpu.Reading[int]{Value: percent, Known: rates.Known && (allKnown || percent > 0)}
}

// work reads the driver's buffers, or polls the card if they have nothing new.
func (c *card) work(since, now time.Time) Work {
	cores := buffered(c.handle, nvml.GPU_UTILIZATION_SAMPLES, since, now)
	if cores == nil {
		return Poll(c.utilization(known(c.handle.GetUtilizationRates())), since, now, MaxSpan)
	}
	engines := videoEngines
	if c.memoryShowsWork() {
		engines = append([]engine{memoryEngine}, engines...)
	}
	var others [][]sample
	allKnown, polled := true, false
	for _, e := range engines {
		samples := buffered(c.handle, e.samples, since, now)
		if samples == nil { // its reading of the moment has to do
			reading := e.now(c.handle)
			samples = []sample{{now, reading.Value}}
			allKnown, polled = allKnown && reading.Known, polled || reading.Value > 0
		}
		others = append(others, samples)
	}
	work := busiest(since, cores, others)
	work.Percent.Known, work.Polled = allKnown || work.Percent.Value > 0, polled
	return work
}

// Poll returns the Work that a reading of the moment stands for, which is at most span long.
func Poll(percent gpu.Reading[int], since, now time.Time, span time.Duration) Work {
	return Work{
		Percent: gpu.Reading[float64]{Value: float64(percent.Value), Known: percent.Known},
		Covered: min(max(now.Sub(since), 0), span), Until: now, Polled: true,
	}
}

// sample is an engine's utilisation in the time up to its end.
type sample struct {
	end     time.Time
	percent int
}

// buffered returns the samples that ended between the two times, oldest first. Any others are
// from before the clock was set.
func buffered(handle nvml.Device, kind nvml.SamplingType, since, now time.Time) (samples []sample) {
	valueType, records, code := handle.GetSamples(kind, uint64(since.UnixMicro()))
	if code != nvml.SUCCESS {
		return nil
	}
	for _, record := range records {
		end, percent := time.UnixMicro(int64(record.TimeStamp)), wholeNumber(valueType, record.SampleValue)
		if percent.Known && percent.Value <= 100 && end.After(since) && end.Before(now.Add(MaxSpan)) {
			samples = append(samples, sample{end, int(percent.Value)})
		}
	}
	slices.SortFunc(samples, func(a, b sample) int { return a.end.Compare(b.end) })
	return samples
}

// busiest takes for each sample of the cores the highest of the engines' at that time, and
// returns the mean of those. The engines' samples need not end at the same times.
func busiest(since time.Time, cores []sample, others [][]sample) Work {
	work := Work{Until: since}
	var sum float64
	for n, core := range cores {
		percent := core.percent
		for i, samples := range others {
			for len(samples) > 1 && samples[0].end.Before(core.end) {
				samples = samples[1:]
			}
			if others[i] = samples; len(samples) > 0 {
				percent = max(percent, samples[0].percent)
			}
		}
		span := core.end.Sub(work.Until)
		if span > MaxSpan && n+1 < len(cores) { // the buffer has lost what came before
			span = cores[n+1].end.Sub(core.end)
		}
		span = min(span, MaxSpan)
		sum, work.Covered, work.Until = sum+float64(percent)*span.Seconds(), work.Covered+span, core.end
	}
	if work.Covered > 0 {
		work.Percent = gpu.Known(sum / work.Covered.Seconds())
	}
	return work
}

// counters are a GPU instance's, from Hopper on. Two samples of them give its utilisation in between.
type counters struct {
	earlier, later nvml.GpmSample
	// takenAt is when earlier was; zero if it holds nothing.
	takenAt time.Time
}

// minCounterSpan is twice the time in which the driver refreshes the counters.
const minCounterSpan = 200 * time.Millisecond

// instanceMetrics are those of the cores, the memory, and each decoder, JPEG decoder and encoder
// that an instance can have.
var instanceMetrics = func() []nvml.GpmMetricId {
	metrics := []nvml.GpmMetricId{nvml.GPM_METRIC_GRAPHICS_UTIL, nvml.GPM_METRIC_DRAM_BW_UTIL}
	for n := range nvml.GpmMetricId(8) {
		metrics = append(metrics, nvml.GPM_METRIC_NVDEC_0_UTIL+n, nvml.GPM_METRIC_NVJPG_0_UTIL+n)
	}
	return metrics
}()

func (c *counters) work(card nvml.Device, gpuInstance int, since, now time.Time) Work {
	unknown := Poll(gpu.Reading[int]{}, since, now, MaxSpan)
	// Counters that were not taken for the last Work have an earlier job's work in them.
	isCurrent := c.takenAt.Equal(since)
	if isCurrent && now.Sub(c.takenAt).Abs() < minCounterSpan {
		return Work{Until: since}
	}
	if c.later == nil && !c.allocate() || card.GpmMigSampleGet(gpuInstance, c.later) != nvml.SUCCESS {
		c.takenAt = time.Time{}
		return unknown
	}
	work := unknown
	if isCurrent {
		work = Work{Percent: c.between(), Covered: now.Sub(c.takenAt), Until: now}
	}
	c.earlier, c.later, c.takenAt = c.later, c.earlier, now
	return work
}

func (c *counters) allocate() bool {
	earlier, code := nvml.GpmSampleAlloc()
	if code != nvml.SUCCESS {
		return false
	}
	later, code := nvml.GpmSampleAlloc()
	if code != nvml.SUCCESS {
		_ = earlier.Free()
		return false
	}
	c.earlier, c.later = earlier, later
	return true
}

// between returns the utilisation of the busiest engine between the two samples.
func (c *counters) between() gpu.Reading[float64] {
	withEncoder := append(slices.Clip(instanceMetrics), nvml.GPM_METRIC_NVENC_0_UTIL)
	for _, metrics := range [][]nvml.GpmMetricId{withEncoder, instanceMetrics} {
		query := &nvml.GpmMetricsGetType{NumMetrics: uint32(len(metrics)), Sample1: c.earlier, Sample2: c.later}
		for i, id := range metrics {
			query.Metrics[i].MetricId = uint32(id)
		}
		if nvml.GpmMetricsGet(query) != nvml.SUCCESS {
			continue // an older driver may refuse the whole query for the encoder's metric
		}
		var percent float64
		for _, metric := range query.Metrics[:len(metrics)] {
			if nvml.Return(metric.NvmlReturn) == nvml.SUCCESS && metric.Value > percent {
				percent = metric.Value
			}
		}
		// What is left of the counters' noise after rounding is work.
		return known(min(math.Round(percent*10)/10, 100), nvml.Return(query.Metrics[0].NvmlReturn))
	}
	return gpu.Reading[float64]{}
}
