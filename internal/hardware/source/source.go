// Package source gives snapshots of the GPUs, from the driver or from a recorded host.
package source

import (
	"fmt"
	"math"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/hint"
)

// Source reads the recorded host Replay or, when that is empty, the driver.
type Source struct {
	Replay string
	driver.Client
}

// New returns a Source that must be closed.
func New(replay string, options driver.Options) *Source {
	return &Source{Replay: replay, Client: driver.Client{Options: options}}
}

// Read returns the GPUs. What cannot be read gives a snapshot with a Fault.
func (s *Source) Read() gpu.Snapshot {
	if s.Replay == "" {
		return s.Client.Read()
	}
	s.Release()
	host, err := ReadRecording(s.Replay)
	if err != nil {
		return gpu.Snapshot{Fault: gpu.Fault{Code: driver.CodeBadInput, Text: hint.Line(err)}}
	}
	return host.Snapshot
}

// Prefetch is [driver.Client.Prefetch], and does nothing for a recorded host.
func (s *Source) Prefetch() {
	if s.Replay == "" {
		s.Client.Prefetch()
	}
}

// Sample is [driver.Client.Sample]. A recorded host has been as it is now since any time.
func (s *Source) Sample(probes []driver.Probe) []driver.Sample {
	if s.Replay == "" {
		return s.Client.Sample(probes)
	}
	devices, now := s.Read().Devices, time.Now()
	samples := make([]driver.Sample, len(probes))
	for i, probe := range probes {
		sample, percent := driver.SampleOf(devices, probe.UUID)
		if samples[i] = sample; !probe.Since.IsZero() {
			samples[i].Work = driver.Poll(percent, probe.Since, now, math.MaxInt64)
		}
	}
	return samples
}

// LimitMemory is [driver.Client.LimitMemory]. For a recorded host its error matches
// [driver.ErrCannotLimit].
func (s *Source) LimitMemory(limit driver.MemoryLimit) error {
	if s.Replay != "" {
		return fmt.Errorf("%w: the host is replayed", driver.ErrCannotLimit)
	}
	return s.Client.LimitMemory(limit)
}

// Once reads the GPUs once, and leaves no helper running.
func Once(replay string, options driver.Options) gpu.Snapshot {
	s := New(replay, options)
	defer s.Close()
	return s.Read()
}
