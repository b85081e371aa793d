package driver

import (
	"encoding/binary"

	"gpusensor/gpu"
)

// States cross the pipe for every report, so they travel as varints inside the gob reply.
// Leaving them to gob takes 2.7 times as long to encode and decode (22 against 8 µs for 8 cards),
// and adds 6 to 17% to the CPU time of a whole report.

// codec writes values to data or, when decoding, fills them from it.
type codec struct {
	data     []byte
	decoding bool
}

func number[N int | uint64](c *codec, n *N) {
	if !c.decoding {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
		return
	}
	value, length := binary.Uvarint(c.data)
	*n = N(value)
	c.data = c.data[max(length, 0):]
}

// length encodes the length of a list or, when decoding, makes a list of that length.
func length[T int | uint64 | gpu.Instance | gpu.Resident](c *codec, list *[]T) {
	n := len(*list)
	number(c, &n)
	if c.decoding && n > 0 {
		*list = make([]T, n)
	}
}

func numbers[N int | uint64](c *codec, list *[]N) {
	length(c, list)
	for i := range *list {
		number(c, &(*list)[i])
	}
}

func (c *codec) boolean(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	number(c, &n)
	*b = n == 1
}

func reading[N int | uint64](c *codec, r *gpu.Reading[N]) {
	c.boolean(&r.Known)
	number(c, &r.Value)
}

func (c *codec) text(s *string) {
	length := len(*s)
	number(c, &length)
	if c.decoding {
		*s = string(c.data[:length])
		c.data = c.data[length:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func (c *codec) fault(f *gpu.Fault) {
	number(c, &f.Code)
	c.text(&f.Text)
}

// state encodes or decodes a State. A field that is added to gpu.State must be added here.
func (c *codec) state(s *gpu.State) {
	c.fault(&s.Lost)
	c.fault(&s.Failing)
	c.text(&s.FabricDown)
	c.boolean(&s.Unavailable)
	c.boolean(&s.Processes.Known)
	numbers(c, &s.Processes.Value)
	numbers(c, &s.ProcessBytes)
	c.boolean(&s.MIG)
	c.boolean(&s.RemapFailed)
	reading(c, &s.ComputeMode)
	reading(c, &s.FreeBytes)
	reading(c, &s.UsedBytes)
	reading(c, &s.Utilization)
	reading(c, &s.Celsius)
	reading(c, &s.Milliwatts)
	reading(c, &s.Millijoules)
	number(c, &s.UncorrectedECC)
	reading(c, &s.CorrectedECC)
	number(c, &s.RecoveryAction)
	number(c, &s.HardwareXID)
	c.text(&s.Slow)
	length(c, &s.Residents)
	for i := range s.Residents {
		c.resident(&s.Residents[i])
	}
	length(c, &s.Instances)
	for i := range s.Instances {
		c.instance(&s.Instances[i])
	}
}

func (c *codec) resident(r *gpu.Resident) {
	number(c, &r.PID)
	c.text(&r.Name)
	number(c, &r.Bytes)
	c.boolean(&r.Desktop)
}

func (c *codec) instance(i *gpu.Instance) {
	c.text(&i.UUID)
	c.text(&i.Profile)
	number(c, &i.GPUInstance)
	number(c, &i.ComputeInstance)
	numbers(c, &i.CapMinors)
	reading(c, &i.TotalBytes)
	reading(c, &i.UsedBytes)
	c.boolean(&i.Processes.Known)
	numbers(c, &i.Processes.Value)
	numbers(c, &i.ProcessBytes)
}
