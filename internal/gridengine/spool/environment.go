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

func (t Task) environmentFile() string { return filepath.Join(t.Dir, "environment") }

// HasVariable reports whether the task's environment sets the variable.
func (t Task) HasVariable(name string) bool {
	environment, _ := os.ReadFile(t.environmentFile())
	return strings.Contains("\n"+string(environment), "\n"+name+"=")
}

// Export adds NAME=value lines to the task's environment, where the last of a name wins.
func (t Task) Export(variables []string) error {
	return t.Spool.AsOwner(func() error {
		file, err := os.OpenFile(t.environmentFile(), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteString(strings.Join(variables, "\n") + "\n")
		return errors.Join(err, file.Close())
	})
}

// Environment returns the lines of the task's environment, as NAME=value.
func (t Task) Environment() ([]string, error) {
	content, err := os.ReadFile(t.environmentFile())
	return strings.Split(strings.TrimSuffix(string(content), "\n"), "\n"), err
}

// SetEnvironment replaces the lines of the task's environment.
func (t Task) SetEnvironment(lines []string) error {
	return t.Spool.AsOwner(func() error {
		return os.WriteFile(t.environmentFile(), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
	})
}

// CheckEnvironmentFits fails if the task's environment is too large for Linux to start any
// program with it, the prolog included. It may take a quarter of the stack limit, and 6 MiB
// at most. inherited is what execd adds to it.
func (t Task) CheckEnvironmentFits(inherited []string) error {
	const (
		maxSize, maxVariable = 6 << 20, 128 << 10
		pointerSize          = 8
		roomForArguments     = 4096
	)
	environment, _ := os.ReadFile(t.environmentFile())
	environment = append(environment, strings.Join(inherited, "\n")...)
	pointers := pointerSize * bytes.Count(environment, []byte("\n"))
	size := float64(len(environment) + pointers + roomForArguments)
	tooLong := func(line []byte) bool { return len(line) >= maxVariable }
	if size > maxSize || slices.ContainsFunc(bytes.Split(environment, []byte("\n")), tooLong) {
		return errors.New("its environment is larger than Linux allows, which is 6M in all and 128K for a variable; " +
			"submit it again with less")
	}
	if size <= t.stackLimit()/4 {
		return nil
	}
	return fmt.Errorf("its environment of %s needs a larger stack; "+
		"submit it again with -l h_stack=%.0fM or more, or without -V",
		syntax.Size(size), math.Ceil(4*size/(1<<20))+1)
}

// stackLimit returns the limit in bytes that the task starts with, which may be infinite.
// Grid Engine multiplies the requested limit by the job's slots.
func (t Task) stackLimit() float64 {
	const floor = 1 << 20 // Grid Engine raises a lower limit to this
	perSlot := math.Inf(1)
	for _, value := range slices.Concat(t.Setting("s_stack"), t.Setting("h_stack")) {
		if limit, err := syntax.Number(value); err == nil && limit > 0 {
			perSlot = min(perSlot, max(limit, floor))
		}
	}
	place, _ := t.Place()
	return perSlot * float64(max(place.Slots, 1))
}
