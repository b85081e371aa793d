package qstat

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/site"
)

// Submission is what a job was submitted with, and what Grid Engine has noted about it since.
type Submission struct {
	Number               int
	Name, Owner, Project string
	Department           string
	// Items are its hard -l.
	Items []Item
	// Queues are its -q, and MasterQueues its -masterq.
	Queues, MasterQueues []string
	// Environment is its -pe, with the ends of the range. Without one it has one slot.
	Environment            string
	FewestSlots, MostSlots int
	// After is its -a, Predecessors the unfinished jobs that it depends on, and TasksAtOnce its -tc.
	After        time.Time
	Predecessors []int
	TasksAtOnce  int
	// Reservation is its -ar, and Reserves its -R y.
	Reservation int
	Reserves    bool
	Failures    []Failure
	// Messages are the scheduler's from its last run, where schedd_job_info is on.
	Messages []string
	Output   Output
	// Submitted is when, and Immediate says that it has "-now y".
	Submitted time.Time
	Immediate bool
	// Interactive says that it comes from qrsh, qlogin or qsh.
	Interactive bool
	// MailTo is the first address of its -M.
	MailTo string

	overrideTickets int
	// restart is Grid Engine's number for its -r, and context the part of the document with its -ac.
	restart int
	context []byte
	// soft names the items of its soft -l.
	soft []string
	// hasSets says that its requests are in the sets of Open Cluster Scheduler, which also lists grants.
	hasSets bool
	// hasScopedSet, hasCheckpoint and hasBinding tell of options that Options leaves out.
	hasScopedSet, hasCheckpoint, hasBinding bool
	// lastTask is that of an array of several; else 0.
	lastTask int
	// tasks is the part of the document about those that have been started. It grows by a kilobyte
	// for each, and so is read only as far as needed.
	tasks []byte
}

// Type is Grid Engine's number for the type of a complex.
type Type int

// The types that are told apart.
const (
	Integer Type = 1
	Time    Type = 3
	Memory  Type = 4
	Boolean Type = 5
	Double  Type = 8
	RSMAP   Type = 10
)

// IsAmount reports whether values of the type are numbers.
func (t Type) IsAmount() bool {
	return slices.Contains([]Type{Integer, Time, Memory, Double, RSMAP}, t)
}

// Failure is why a task is in error.
type Failure struct {
	Task    int
	Message string
}

// Output says where a job's standard error goes.
type Output struct {
	// Path is its -e, or its -o if the two are Merged; it may be empty.
	Path            string
	Merged, Array   bool
	Directory, Home string
}

// Requests reports whether the job itself names the complex.
func (s Submission) Requests(name string) bool {
	return slices.ContainsFunc(s.Items, func(item Item) bool { return item.Name == name })
}

// Without returns the submission without some of its Items.
func (s Submission) Without(drop func(Item) bool) Submission {
	s.Items = slices.DeleteFunc(slices.Clone(s.Items), drop)
	return s
}

// Options returns the options of qsub that ask for the same resources.
func (s Submission) Options() (options []string) {
	add := func(option string, values []string) {
		if len(values) > 0 {
			options = append(options, option, strings.Join(values, ","))
		}
	}
	var items []string
	for _, item := range s.Items {
		items = append(items, item.Name+"="+item.Value)
	}
	add("-l", items)
	add("-q", s.Queues)
	add("-masterq", s.MasterQueues)
	if s.Environment != "" {
		slots := strconv.Itoa(s.FewestSlots)
		if s.MostSlots > s.FewestSlots {
			slots += "-" + strconv.Itoa(s.MostSlots)
		}
		options = append(options, "-pe", s.Environment, slots)
	}
	if s.Project != "" {
		options = append(options, "-P", s.Project)
	}
	return options
}

// Submissions returns those of the jobs that still exist, by number.
func (c Client) Submissions(ctx context.Context, numbers []int) (map[int]Submission, error) {
	const perCall = 5000 // keeps the argument well under the system's limit
	all := map[int]Submission{}
	for chunk := range slices.Chunk(numbers, perCall) {
		var list []string
		for _, number := range chunk {
			list = append(list, strconv.Itoa(number))
		}
		if err := c.readSubmissions(ctx, all, strings.Join(list, ",")); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// readSubmissions takes what follows -j.
func (c Client) readSubmissions(ctx context.Context, into map[int]Submission, options ...string) error {
	document, err := c.run(ctx, "qstat", append([]string{"-xml", "-j"}, options...)...)
	if err != nil && !bytes.Contains(document, []byte("<unknown_jobs")) {
		return err
	}
	return parseSubmissions(document, into)
}

// AsRow returns what a listing would show of the job's requests while it waits.
func (s Submission) AsRow() Row {
	return Row{Items: s.Items, Queues: s.Queues, Environment: s.Environment, Slots: s.FewestSlots, lacksDefaults: true}
}

// HasScopes reports whether some request is only for the master task, or only for the others.
func (s Submission) HasScopes() bool {
	return s.hasScopedSet || slices.ContainsFunc(s.Items, func(item Item) bool { return item.Scope != site.AllTasks })
}

// HasOtherBounds reports whether scopes or a -ckpt may keep it from queues that its -l and -q admit.
func (s Submission) HasOtherBounds() bool { return s.HasScopes() || s.hasCheckpoint }

// HasMoreOptions reports whether it has one that Options leaves out.
func (s Submission) HasMoreOptions() bool { return s.HasOtherBounds() || s.hasBinding }
