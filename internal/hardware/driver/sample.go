package driver

import (
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/gpu"
)

// Probe asks for a Sample of a card or a MIG instance that a job holds.
type Probe struct {
	UUID string
	// Since, unless zero, asks for the Work since then too.
	Since time.Time
}

// Sample is what happens on a card or an instance. It is zero for one that cannot be read.
type Sample struct {
	// Processes and ProcessBytes are as in gpu.State.
	Processes    gpu.Reading[[]int]
	ProcessBytes []uint64
	// UsedBytes leaves out the memory of residents, and of other instances.
	UsedBytes gpu.Reading[uint64]
	// OthersWork says that its utilisation may be a desktop's, or another instance's.
	OthersWork bool
	// SlowedDown holds for this moment. Slow is as in gpu.State.
	SlowedDown bool
	Slow       string
	Work       Work
}

// SampleOf returns what a snapshot has of a Sample, which is all but the Work, and the
// utilisation at its moment.
func SampleOf(devices []gpu.Device, uuid string) (Sample, gpu.Reading[int]) {
	for i := range devices {
		d := &devices[i]
		if d.Lost.Code != 0 {
			continue
		}
		if d.UUID == uuid {
			return sampleOfCard(&d.State), d.Utilization
		}
		if at := slices.IndexFunc(d.Instances, func(i gpu.Instance) bool { return i.UUID == uuid }); at >= 0 {
			return sampleOfInstance(d.Instances[at], d.Slow), gpu.Reading[int]{}
		}
	}
	return Sample{}, gpu.Reading[int]{}
}

func sampleOfCard(state *gpu.State) Sample {
	sample := Sample{
		Processes: state.Processes, ProcessBytes: state.ProcessBytes, UsedBytes: state.UsedBytes,
		SlowedDown: state.Slow != "", Slow: state.Slow,
	}
	for _, resident := range state.Residents {
		sample.UsedBytes.Value -= min(resident.Bytes, sample.UsedBytes.Value)
		sample.OthersWork = sample.OthersWork || resident.Desktop
	}
	return sample
}

func sampleOfInstance(instance gpu.Instance, slow string) Sample {
	used, _ := instance.Memory()
	return Sample{
		Processes: instance.Processes, ProcessBytes: instance.ProcessBytes, UsedBytes: used,
		OthersWork: instance.SharesMemory(), SlowedDown: slow != "", Slow: slow,
	}
}

// Sample answers each probe; it returns nil if the driver cannot be read. It asks the driver much
// less than Read does. It starts a helper only in place of one that has just crashed.
func (c *Client) Sample(probes []Probe) []Sample {
	if c.helper == nil || !c.helper.hasCards || c.stuck.Code != 0 {
		return nil
	}
	c.helper.ask(request{Probes: probes})
	answer := c.awaitReply()
	if answer.NeedsRestart && c.stuck.Code == 0 {
		c.Read()
	}
	return answer.Samples
}

func (s *session) sample(probes []Probe) []Sample {
	s.readAt = time.Now()
	samples := make([]Sample, len(probes))
	for n := range s.cards {
		c := &s.cards[n]
		for i, probe := range probes {
			at := slices.IndexFunc(c.instances, func(i instance) bool { return i.UUID == probe.UUID })
			switch {
			case c.handle == nil || at < 0 && c.UUID != probe.UUID:
				continue
			case at < 0:
				samples[i] = s.sampleCard(c, probe.Since)
			default:
				samples[i] = s.sampleInstance(c, &c.instances[at], probe.Since)
			}
			if c.slowdown.readAt != s.readAt {
				c.slowdown.note(s.slowdownCause(c.handle), s.readAt)
			}
			samples[i].SlowedDown, samples[i].Slow = c.slowdown.now != "", c.slowdown.lasting
		}
	}
	return samples
}

// sampleCard lists the processes only along with the work, or when the memory in use has changed.
func (s *session) sampleCard(c *card, since time.Time) Sample {
	memory, code := s.memory(c.handle)
	if isLost(code) {
		return Sample{}
	}
	var state gpu.State
	if used := known(memory.Used, code); used.Known && used == c.lastBytes && since.IsZero() {
		s.fillUse(c, &state, true)
	} else {
		s.readUse(c, &state, used, true, false)
	}
	sample := sampleOfCard(&state)
	if !since.IsZero() {
		sample.Work = c.work(since, s.readAt)
	}
	return sample
}

func (s *session) sampleInstance(c *card, i *instance, since time.Time) Sample {
	if known(i.handle.GetUUID()).Value != i.UUID { // the card has been repartitioned
		return Sample{}
	}
	memory, code := i.handle.GetMemoryInfo()
	if used := known(memory.Used, code); !used.Known || used != i.UsedBytes || !since.IsZero() {
		i.UsedBytes = used
		i.Processes, i.ProcessBytes = s.processesOfInstance(i.handle, false)
	}
	sample := sampleOfInstance(i.Instance, "")
	switch {
	case since.IsZero():
	case s.hasCounters && c.CapabilityMajor.Value >= hopper:
		sample.Work = s.countersOf(c, i).work(c.handle, i.GPUInstance, since, s.readAt)
	default:
		sample.Work = Poll(gpu.Reading[int]{}, since, s.readAt, MaxSpan)
	}
	return sample
}

// place is where an instance is. A later one in the same place takes over its counters' buffers.
type place struct {
	card                         nvml.Device
	gpuInstance, computeInstance int
}

func (s *session) countersOf(c *card, i *instance) *counters {
	at := place{c.handle, i.GPUInstance, i.ComputeInstance}
	if s.counters[at] == nil {
		s.counters[at] = &counters{}
	}
	return s.counters[at]
}
