package qstat

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusensor/internal/gridengine/cell"
)

// Premise is the cluster that a job is tried against.
type Premise string

// The premises, as -w spells them.
const (
	// Empty has no running job, no disabled queue and no load value, but all reservations.
	Empty Premise = "v"
	// AsItIs has no other waiting job, and none of the limits on a user's or an array's jobs.
	AsItIs Premise = "p"
)

// Trial is the scheduler's answer to whether it would place a job. If it refuses to say, both
// Fits and Fails are false.
type Trial struct {
	Fits, Fails bool
	Lines       []string
}

// TryJob tries one of the user's own waiting jobs. The job must not be held: Son of Grid Engine
// would then store the -w in it.
func (c Client) TryJob(ctx context.Context, premise Premise, number int) (Trial, error) {
	output, err := c.run(ctx, "qalter", "-w", string(premise), strconv.Itoa(number))
	return trialFrom(string(output), err)
}

// TryOptions tries a job with these options of qsub, as the user's. That submits nothing, but
// uses up a job number. qmaster does not show it to its JSV.
func (c Client) TryOptions(ctx context.Context, premise Premise, options []string) (Trial, error) {
	args := slices.Concat([]string{"-clear", "-w", string(premise)}, options, []string{"-b", "y", "true"})
	output, err := c.run(ctx, "qsub", args...)
	return trialFrom(string(output), err)
}

var trialPrefix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(Unable to run job: )?(Job \d+ )?`)
})

// schedulersRefusal does not match a JSV's, which says nothing about the room that there is.
var schedulersRefusal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`Job \d+ (\(.*\) )?cannot run`)
})

func trialFrom(output string, err error) (trial Trial, _ error) {
	if err != nil && !isAnswer(err) {
		return trial, err
	}
	if failure, failed := errors.AsType[*cell.Failure](err); failed && !strings.Contains(output, "verification:") {
		output += strings.ReplaceAll(failure.Message, "; ", "\n")
	}
	trial.Fits = err == nil && strings.Contains(output, "verification: found")
	trial.Fails = !trial.Fits &&
		(strings.Contains(output, "no suitable queues") || schedulersRefusal().MatchString(output))
	for line := range strings.Lines(output) {
		line = trialPrefix().ReplaceAllString(strings.TrimSpace(line), "")
		if line != "" && line != "Exiting." && !strings.HasPrefix(line, "verification:") {
			trial.Lines = append(trial.Lines, line)
		}
	}
	return trial, nil
}
