// Package usage records what jobs did with their GPUs, and sums the records up.
package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"gpusensor/internal/gridengine/syntax"
	"gpusensor/internal/text"
)

const formatVersion = 1

// Record is one line of the log: one job or array task on one host. A figure that was not
// sampled is nil.
type Record struct {
	Version int       `json:"version"`
	Host    string    `json:"host"`
	Job     int       `json:"job"`
	Task    int       `json:"task"`
	User    string    `json:"user"`
	GPUs    []GPU     `json:"gpus"`
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	// MeanUtilization is over all samples of all GPUs, and PeakMemory the most on any one.
	MeanUtilization *float64 `json:"mean_utilization_percent,omitempty"`
	PeakMemory      *uint64  `json:"peak_memory_bytes,omitempty"`
	Energy          *float64 `json:"energy_joules,omitempty"`
}

// GPU is a card that a job was granted.
type GPU struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	Model string `json:"model,omitempty"`
}

// Summary returns the record as a line for the job's owner.
func (r Record) Summary() string {
	parts := []string{fmt.Sprintf("%s for %v", text.Count(len(r.GPUs), "GPU"), time.Duration(r.Seconds)*time.Second)}
	if r.MeanUtilization != nil {
		parts = append(parts, fmt.Sprintf("mean utilisation %.0f%%", *r.MeanUtilization))
	}
	if r.PeakMemory != nil {
		parts = append(parts, "peak memory "+syntax.Size(float64(*r.PeakMemory)))
	}
	if r.Energy != nil {
		parts = append(parts, fmt.Sprintf("energy %.1f Wh", *r.Energy/3600))
	}
	return "gpusensor: " + strings.Join(parts, ", ")
}

// Append adds the record to the log in one write. The log is opened anew each time, so it
// can be rotated by renaming it.
func (r Record) Append(path string) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	log, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return err
	}
	// A full disk may have cut the last line short, which must not spoil this one.
	if info, err := log.Stat(); err == nil && info.Size() > 0 {
		last := []byte{0}
		if _, err := log.ReadAt(last, info.Size()-1); err == nil && last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	_, err = log.Write(append(line, '\n'))
	return errors.Join(err, log.Close())
}
