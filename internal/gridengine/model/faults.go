package model

import (
	"cmp"
	"slices"
	"sync"

	"gpusensor/internal/hint"
)

// Faults collects the calls that have failed. It is safe for concurrent use.
type Faults struct {
	mutex    sync.Mutex
	warnings []string
	failure  error
}

// Warn notes, unless err is nil, that the answers go without something. what follows "cannot".
func (f *Faults) Warn(what string, err error) {
	if err == nil {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if warning := "cannot " + what + ": " + hint.Line(err); !slices.Contains(f.warnings, warning) {
		f.warnings = append(f.warnings, warning)
	}
}

// Fail notes an error after which no answer can be trusted.
func (f *Faults) Fail(err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.failure = cmp.Or(f.failure, err)
}

// Warnings returns each once, sorted.
func (f *Faults) Warnings() []string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Sorted(slices.Values(f.warnings))
}

// Err returns the first error that Fail was given.
func (f *Faults) Err() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.failure
}
