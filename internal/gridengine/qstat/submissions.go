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
	Demands              []Demand
	// Queues are its -q, and MasterQueues its -masterq.
	Queues, MasterQueues []string
	// Environment is its -pe, with the ends of the range. Without one it has one slot.
	Environment            string
	FewestSlots, MostSlots int
	// Special says that it has scopes, a checkpointing environment or a binding, which Options leaves out.
	Special bool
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
}

// Demand is an item of a job's hard -l, with what qmaster knows of the complex.
type Demand struct {
	Item
	// Per is empty if the complex is no consumable.
	Per  site.Per
	Type Type
}

// Type is Grid Engine's number for the type of a complex.
type Type int

// The types that are told apart.
const (
	Integer Type = 1
	Time    Type = 3
	Memory  Type = 4
	Boolean Type = booleanType
	Double  Type = 8
	RSMAP   Type = rsmapType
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

// Options returns the options of qsub that ask for the same resources.
func (s Submission) Options() (options []string) {
	add := func(option string, values []string) {
		if len(values) > 0 {
			options = append(options, option, strings.Join(values, ","))
		}
	}
	var items []string
	for _, demand := range s.Demands {
		items = append(items, demand.Name+"="+demand.Value)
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
		document, err := c.run(ctx, "qstat", "-xml", "-j", strings.Join(list, ","))
		if err != nil && !bytes.Contains(document, []byte("<unknown_jobs")) {
			return nil, err
		}
		if err := parseSubmissions(document, all); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func parseSubmissions(document []byte, into map[int]Submission) error {
	jobs, _, _ := bytes.Cut(document, []byte("</djob_info>"))
	for _, job := range bytes.Split(jobs, []byte("<JB_job_number>"))[1:] {
		s, err := parseSubmission(job)
		if err != nil {
			return err
		}
		into[s.Number] = s
	}
	for _, message := range bytes.Split(document[len(jobs):], []byte("<MES_job_number_list>"))[1:] {
		words := textOf(message, "MES_message")
		for _, number := range numbersIn(message, "ULNG_value") {
			if s, found := into[number]; found {
				s.Messages = append(s.Messages, words)
				into[number] = s
			}
		}
	}
	return nil
}

// parseSubmission takes a job's part of the document, from just after the tag before its number.
func parseSubmission(job []byte) (Submission, error) {
	digits, _, _ := bytes.Cut(job, []byte("<"))
	number, err := strconv.Atoi(string(digits))
	// The environment is most of a job, and would be searched again for each tag that is absent.
	before, environment, _ := bytes.Cut(job, []byte("<JB_env_list>"))
	environment, after, _ := bytes.Cut(environment, []byte("</JB_env_list>"))
	_, fromHome, _ := bytes.Cut(environment, []byte("<VA_variable>__SGE_PREFIX__O_HOME<"))
	job = slices.Concat(before, after)
	first := func(tag string) int { n, _ := strconv.Atoi(textOf(job, tag)); return n }
	s := Submission{
		Number: number, Name: textOf(job, "JB_job_name"), Owner: textOf(job, "JB_owner"), Project: textOf(job, "JB_project"),
		Environment: textOf(job, "JB_pe"), FewestSlots: 1, MostSlots: 1,
		After: parseTime(textOf(job, "JB_execution_time")), TasksAtOnce: first("JB_ja_task_concurrency"),
		Reservation: first("JB_ar"), Reserves: textOf(job, "JB_reserve") == "true",
		Output: parseOutput(job, textOf(fromHome, "VA_value")),
	}
	for _, list := range []string{"JB_jid_predecessor_list", "JB_ja_ad_predecessor_list"} {
		s.Predecessors = append(s.Predecessors, numbersIn(element(job, list), "JRE_job_number")...)
	}
	if ranges := element(job, "JB_pe_range"); ranges != nil {
		ends := append(numbersIn(ranges, "RN_min"), numbersIn(ranges, "RN_max")...)
		if ends != nil {
			s.FewestSlots, s.MostSlots = max(slices.Min(ends), 1), slices.Max(ends)
		}
	}
	for _, task := range bytes.Split(job, []byte("<JAT_task_number>"))[1:] {
		if messages := textsIn(task, "QIM_message"); messages != nil {
			digits, _, _ := bytes.Cut(task, []byte("<"))
			number, _ := strconv.Atoi(string(digits))
			s.Failures = append(s.Failures, Failure{number, messages[len(messages)-1]})
		}
	}
	binding := textOf(job, "BN_strategy")
	s.Special = textOf(job, "JB_checkpoint_name") != "" || binding != "" && binding != "no_job_binding"
	s.addRequests(site.AllTasks, element(job, "JB_hard_resource_list"), element(job, "JB_hard_queue_list"))
	s.addRequests(site.MasterTask, nil, element(job, "JB_master_hard_queue_list"))
	// Open Cluster Scheduler has a set for each scope instead.
	for _, set := range bytes.Split(element(job, "JB_request_set_list"), []byte("<JRS_scope>"))[1:] {
		digits, _, _ := bytes.Cut(set, []byte("<"))
		scope, _ := strconv.Atoi(string(digits))
		s.addRequests(site.Scope(scope), element(set, "JRS_hard_resource_list"), element(set, "JRS_hard_queue_list"))
		s.Special = s.Special || site.Scope(scope) != site.AllTasks
	}
	return s, err
}

func (s *Submission) addRequests(scope site.Scope, resources, queues []byte) {
	for t := range tags(resources) {
		if string(t.name) == "CE_name" {
			s.Demands = append(s.Demands, Demand{Item: Item{Scope: scope, Name: t.text()}})
		} else if len(s.Demands) > 0 {
			s.Demands[len(s.Demands)-1].set(t)
		}
	}
	switch scope {
	case site.AllTasks:
		s.Queues = append(s.Queues, textsIn(queues, "QR_name")...)
	case site.MasterTask:
		s.MasterQueues = append(s.MasterQueues, textsIn(queues, "QR_name")...)
	}
}

func (d *Demand) set(t tag) {
	switch string(t.name) {
	case "CE_stringval":
		d.Value = t.text()
	case "CE_valtype":
		number, _ := strconv.Atoi(t.text())
		d.Type = Type(number)
	case "CE_consumable":
		d.Per = request{Consumable: t.text()}.per()
	}
}

func parseOutput(job []byte, home string) Output {
	const arrayBit = 0x80
	typeBits, _ := strconv.Atoi(textOf(job, "JB_type"))
	output := Output{Merged: textOf(job, "JB_merge_stderr") == "true", Array: typeBits&arrayBit != 0, Directory: textOf(job, "JB_cwd"), Home: home}
	list := "JB_stderr_path_list"
	if output.Merged {
		list = "JB_stdout_path_list"
	}
	output.Path = textOf(element(job, list), "PN_path")
	return output
}
