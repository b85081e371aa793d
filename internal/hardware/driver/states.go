package driver

import (
	"encoding/binary"

	"gpusensor/gpu"
)

// States cross the pipe for every report, where gob's reflection would cost more than all
// the driver's calls. So they travel as varints.

// codec writes values to data or, when reading, fills them from it.
type codec struct {
	data    []byte
	reading bool
}

func number[N int | uint64](c *codec, n *N) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
		return
	}
	value, length := binary.Uvarint(c.data)
	*n, c.data = N(value), c.data[max(length, 0):]
}

func (c *codec) truth(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	number(c, &n)
	*b = n == 1
}

func reading[N int | uint64](c *codec, r *gpu.Reading[N]) {
	c.truth(&r.Known)
	number(c, &r.Value)
}

func (c *codec) text(s *string) {
	length := len(*s)
	if number(c, &length); c.reading {
		*s, c.data = string(c.data[:length]), c.data[length:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func (c *codec) fault(f *gpu.Fault) {
	number(c, &f.Code)
	c.text(&f.Text)
}

// state lists the fields once for both directions.
func (c *codec) state(s *gpu.State) {
	c.fault(&s.Lost)
	c.fault(&s.Failing)
	c.text(&s.FabricDown)
	c.truth(&s.Unavailable)
	processes := len(s.Processes.Value)
	c.truth(&s.Processes.Known)
	if number(c, &processes); c.reading && processes > 0 {
		s.Processes.Value = make([]int, processes)
	}
	for i := range s.Processes.Value {
		number(c, &s.Processes.Value[i])
	}
	c.truth(&s.MIG)
	c.truth(&s.RemapFailed)
	reading(c, &s.ComputeMode)
	reading(c, &s.FreeBytes)
	reading(c, &s.UsedBytes)
	reading(c, &s.Utilization)
	reading(c, &s.Celsius)
	reading(c, &s.Milliwatts)
	reading(c, &s.Millijoules)
	number(c, &s.UncorrectedECC)
	number(c, &s.RecoveryAction)
	number(c, &s.HardwareXID)
}
