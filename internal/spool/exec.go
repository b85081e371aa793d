package spool

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"gpusensor/internal/units"
)

// CheckEnvironmentFits fails if Linux will refuse to start any program, a prolog too, with
// the task's environment: that may take a quarter of the stack limit. inherited is
// what execd adds to it.
func (t Task) CheckEnvironmentFits(inherited []string) error {
	const leastStack, pointerSize = 1 << 20, 8 // Grid Engine raises a lower limit to this
	stack := math.Inf(1)
	for _, name := range []string{"s_stack", "h_stack"} {
		for _, value := range t.Setting(name) {
			if limit, err := units.Number(value); err == nil && limit > 0 {
				stack = min(stack, max(limit, leastStack))
			}
		}
	}
	if math.IsInf(stack, 1) {
		return nil
	}
	environment, _ := os.ReadFile(filepath.Join(t.Dir, "environment"))
	environment = append(environment, strings.Join(inherited, "\n")...)
	size := float64(len(environment) + pointerSize*bytes.Count(environment, []byte("\n")))
	// The limit is multiplied by the job's slots.
	if slots, _, _ := t.Place(); size <= stack*float64(max(slots, 1))/4 {
		return nil
	}
	return fmt.Errorf("its environment of %s needs a larger stack; submit it again with -l h_stack=%.0fM or more, or without -V",
		units.Size(size), math.Ceil(4*size/(1<<20))+1)
}

// Fail leaves the reason where execd looks for it when a shepherd exits with StatusFailed.
func (t Task) Fail(reason string) {
	_ = os.WriteFile(filepath.Join(t.Dir, "error"), []byte(reason+"\n"), 0o644)
}

// StatusFailed is the exit status of a shepherd that puts its job in error, and not its queue.
const StatusFailed = 30
