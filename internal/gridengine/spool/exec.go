package spool

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/syntax"
)

// CheckEnvironmentFits fails if Linux will refuse to start any program, a prolog too, with
// the task's environment: that may take a quarter of the stack limit, and 6 MiB at most. inherited is
// what execd adds to it.
func (t Task) CheckEnvironmentFits(inherited []string) error {
	const leastStack, pointerSize = 1 << 20, 8 // Grid Engine raises a lower limit to this
	stack := math.Inf(1)
	for _, name := range []string{"s_stack", "h_stack"} {
		for _, value := range t.Setting(name) {
			if limit, err := syntax.Number(value); err == nil && limit > 0 {
				stack = min(stack, max(limit, leastStack))
			}
		}
	}
	environment, _ := os.ReadFile(filepath.Join(t.Dir, "environment"))
	environment = append(environment, strings.Join(inherited, "\n")...)
	size := float64(len(environment) + pointerSize*bytes.Count(environment, []byte("\n")))
	const mostSize, mostVariable, arguments = 6 << 20, 128 << 10, 4096
	size += arguments
	tooLong := func(line []byte) bool { return len(line) >= mostVariable }
	if size > mostSize || slices.ContainsFunc(bytes.Split(environment, []byte("\n")), tooLong) {
		return errors.New("its environment is larger than Linux allows, which is 6M in all and 128K for a variable; submit it again with less")
	}
	// The limit is multiplied by the job's slots.
	if slots, _, _ := t.Place(); size <= stack*float64(max(slots, 1))/4 {
		return nil
	}
	return fmt.Errorf("its environment of %s needs a larger stack; submit it again with -l h_stack=%.0fM or more, or without -V",
		syntax.Size(size), math.Ceil(4*size/(1<<20))+1)
}

// Fail leaves the reason where execd looks for it when a shepherd exits with StatusFailed.
func (t Task) Fail(reason string) {
	_ = os.WriteFile(filepath.Join(t.Dir, "error"), []byte(reason+"\n"), 0o644)
}

// StatusFailed is the exit status of a shepherd that puts its job in error, and not its queue.
const StatusFailed = 30
