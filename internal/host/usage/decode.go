package usage

import (
	"encoding/json"
	"io"

	"github.com/go-faster/jx"
)

// decoder reads a Record from JSON as encoding/json would, which takes 26 s for a million where
// this takes 3. Its records share their GPUs and figures with each other.
type decoder struct {
	json jx.Decoder
	// expectsNull has each value checked for null, which slows the reading.
	expectsNull bool
	// badKey is the innermost key whose value could not be read.
	badKey []byte
	// numbers and sizes are what the records' Figures point to.
	numbers []float64
	sizes   []uint64
}

// record replaces r, and reuses its list of GPUs. gpusensor writes no null, so only a second try expects any.
func (d *decoder) record(line []byte, r *Record) error {
	if d.expectsNull = false; d.try(line, r) == nil {
		return nil
	}
	d.expectsNull = true
	return d.try(line, r)
}

func (d *decoder) try(line []byte, r *Record) error {
	d.json.ResetBytes(line)
	d.numbers, d.sizes, d.badKey = d.numbers[:0], d.sizes[:0], nil
	*r = Record{GPUs: r.GPUs[:0]}
	err := d.object(func(key []byte) (err error) {
		switch string(key) {
		case "version":
			r.Version, err = d.json.Int()
		case "host":
			r.Host, err = d.json.Str()
		case "job":
			r.Job, err = d.json.Int()
		case "task":
			r.Task, err = d.json.Int()
		case "user":
			r.User, err = d.json.Str()
		case "project":
			r.Project, err = d.json.Str()
		case "department":
			r.Department, err = d.json.Str()
		case "ended_idle":
			r.EndedIdle, err = d.json.Str()
		case "queue":
			r.Queue, err = d.json.Str()
		case "name":
			r.Name, err = d.json.Str()
		case "array":
			r.Array, err = d.json.Bool()
		case "parallel":
			r.Parallel, err = d.json.Bool()
		case "hosts":
			r.Hosts, err = d.json.Int()
		case "submitted":
			r.Submitted, err = d.json.Int64()
		case "elsewhere":
			var list jx.Raw
			if list, err = d.json.Raw(); err == nil {
				err = json.Unmarshal(list, &r.Elsewhere)
			}
		case "no_task":
			r.NoTask, err = d.json.Bool()
		case "gpus":
			err = d.json.Arr(func(*jx.Decoder) error {
				r.GPUs = append(r.GPUs, GPU{})
				return d.gpu(&r.GPUs[len(r.GPUs)-1])
			})
		case "start":
			var start []byte
			if start, err = d.json.StrBytes(); err == nil {
				err = r.Start.UnmarshalText(start)
			}
		case "seconds":
			r.Seconds, err = d.json.Float64()
		case "incidents":
			err = d.json.Arr(func(*jx.Decoder) error {
				sentence, err := d.json.Str()
				r.Incidents = append(r.Incidents, sentence)
				return err
			})
		case "running":
			r.Running, err = d.json.Bool()
		case "cut_short":
			r.CutShort, err = d.json.Bool()
		default:
			err = d.figure(key, &r.Figures)
		}
		return err
	})
	if err == nil && d.json.Skip() != io.EOF { //nolint:errorlint // a wrapped one is of a value that is cut short
		return io.ErrUnexpectedEOF
	}
	return err
}

func (d *decoder) gpu(g *GPU) error {
	return d.object(func(key []byte) (err error) {
		switch string(key) {
		case "index":
			g.Index, err = d.json.Int()
		case "uuid":
			g.UUID, err = d.json.Str()
		case "model":
			g.Model, err = d.json.Str()
		case "profile":
			g.Profile, err = d.json.Str()
		case "share":
			g.Share, err = d.json.Bool()
		case "fraction":
			g.Fraction, err = d.json.Float64()
		case "memory_bytes":
			g.Memory, err = d.json.UInt64()
		case "samples":
			g.Samples, err = d.json.Int()
		case "busy_samples":
			g.BusySamples, err = d.json.Int()
		case "history":
			var history string
			history, err = d.json.Str()
			g.History = History(history)
		case "failed":
			g.Failed, err = d.json.Bool()
		case "slow":
			g.Slow, err = d.json.Str()
		case "slow_seconds":
			g.SlowSeconds, err = d.json.Float64()
		default:
			err = d.figure(key, &g.Figures)
		}
		return err
	})
}

// figure skips a key that it does not know.
func (d *decoder) figure(key []byte, f *Figures) (err error) {
	switch string(key) {
	case "mean_utilization_percent":
		f.MeanUtilization = next(&d.numbers)
		*f.MeanUtilization, err = d.json.Float64()
	case "peak_memory_bytes":
		f.PeakMemory = next(&d.sizes)
		*f.PeakMemory, err = d.json.UInt64()
	case "energy_joules":
		f.Energy = next(&d.numbers)
		*f.Energy, err = d.json.Float64()
	default:
		err = d.json.Skip()
	}
	return err
}

func next[N float64 | uint64](list *[]N) *N {
	*list = append(*list, 0)
	return &(*list)[len(*list)-1]
}

// object takes null for an object without keys, and a key whose value is null for absent.
func (d *decoder) object(field func(key []byte) error) error {
	if d.expectsNull && d.json.Next() == jx.Null {
		return d.json.Null()
	}
	return d.json.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		if d.expectsNull && d.json.Next() == jx.Null {
			return d.json.Null()
		}
		err := field(key)
		if err != nil && d.badKey == nil {
			d.badKey = key
		}
		return err
	})
}
