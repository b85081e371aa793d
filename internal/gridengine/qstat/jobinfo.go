package qstat

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/text"
)

// parseSubmissions reads the output of "qstat -xml -j".
func parseSubmissions(document []byte, into map[int]Submission) error {
	jobs, _, isWhole := bytes.Cut(document, []byte("</djob_info>"))
	// Son of Grid Engine misspells this tag, and exits with 0 after printing it.
	if !isWhole && element(document, "comunication_error") != nil {
		return cell.NewFailure("qstat -j", textOf(document, "AN_text"))
	}
	for _, job := range bytes.Split(jobs, []byte("<JB_job_number>"))[1:] {
		number, isNumber := leadingNumber(job)
		if !isNumber || !isWhole {
			return errors.New("cannot read Grid Engine's XML: a job is cut short")
		}
		into[number] = parseSubmission(number, job)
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

// leadingNumber reads the text that a part of a document begins with.
func leadingNumber(part []byte) (int, bool) {
	digits, _, _ := bytes.Cut(part, []byte("<"))
	number, err := strconv.Atoi(string(digits))
	return number, err == nil
}

// takeOut returns an element, and the document without it.
func takeOut(document []byte, tag string) (inside, rest []byte) {
	whole := element(document, tag)
	if whole == nil {
		return nil, document
	}
	start := indexOfTag(document, "<", tag)
	return whole, slices.Concat(document[:start], document[start+len(whole):])
}

func parseSubmission(number int, job []byte) Submission {
	const immediateBit, interactiveBits, arrayBit = 0x1, 0x1e, 0x80
	// These two are most of a job, and would be searched again for each tag that is absent.
	tasks, job := takeOut(job, "JB_ja_tasks")
	environment, job := takeOut(job, "JB_env_list")
	binding, typeBits := textOf(job, "BN_strategy"), numberOf(job, "JB_type")
	s := Submission{
		Number: number, Name: textOf(job, "JB_job_name"),
		Owner: textOf(job, "JB_owner"), Project: textOf(job, "JB_project"), Department: textOf(job, "JB_department"),
		Submitted: parseTime(textOf(job, "JB_submission_time")), Immediate: typeBits&immediateBit != 0,
		Environment: textOf(job, "JB_pe"), FewestSlots: 1, MostSlots: 1,
		After: parseTime(textOf(job, "JB_execution_time")), TasksAtOnce: numberOf(job, "JB_ja_task_concurrency"),
		Reservation: numberOf(job, "JB_ar"), Reserves: textOf(job, "JB_reserve") == "true",
		hasCheckpoint: textOf(job, "JB_checkpoint_name") != "",
		hasBinding:    binding != "" && binding != "no_job_binding",
		Output:        parseOutput(job, variable(environment, "__SGE_PREFIX__O_HOME")),
		tasks:         tasks, lastTask: lastTaskOf(element(job, "JB_ja_structure")), Failures: parseFailures(tasks),
	}
	s.Interactive, s.overrideTickets = typeBits&interactiveBits != 0, numberOf(job, "JB_override_tickets")
	s.restart, s.context = numberOf(job, "JB_restart"), element(job, "JB_context")
	if first, _, _ := bytes.Cut(element(job, "JB_mail_list"), []byte("</MR_host>")); textOf(first, "MR_user") != "" {
		_, host, _ := bytes.Cut(first, []byte("<MR_host>"))
		s.MailTo = textOf(first, "MR_user") + text.Prefixed("@", unescaped(host))
	}
	s.Output.Array = typeBits&arrayBit != 0
	for _, list := range []string{"JB_jid_predecessor_list", "JB_ja_ad_predecessor_list"} {
		s.Predecessors = append(s.Predecessors, numbersIn(element(job, list), "JRE_job_number")...)
	}
	ranges := element(job, "JB_pe_range")
	if ends := append(numbersIn(ranges, "RN_min"), numbersIn(ranges, "RN_max")...); ends != nil {
		s.FewestSlots, s.MostSlots = max(slices.Min(ends), 1), slices.Max(ends)
	}
	s.addRequests(site.AllTasks, job, "JB")
	s.MasterQueues = textsIn(element(job, "JB_master_hard_queue_list"), "QR_name")
	// Open Cluster Scheduler has a set for each scope instead.
	for _, set := range bytes.Split(element(job, "JB_request_set_list"), []byte("<JRS_scope>"))[1:] {
		scope, _ := leadingNumber(set)
		s.addRequests(site.Scope(scope), set, "JRS")
		if s.hasSets = true; site.Scope(scope) != site.AllTasks {
			s.hasScopedSet = true
		}
	}
	return s
}

// variable returns the value of one in a job's environment or context, or "".
func variable(list []byte, name string) string {
	_, rest, _ := bytes.Cut(list, []byte("<VA_variable>"+name+"<"))
	return textOf(rest, "VA_value")
}

func lastTaskOf(structure []byte) int {
	first, last := numberOf(structure, "RN_min"), numberOf(structure, "RN_max")
	if last <= first {
		return 0
	}
	return last - (last-first)%max(numberOf(structure, "RN_step"), 1)
}

func parseFailures(tasks []byte) (failures []Failure) {
	if !bytes.Contains(tasks, []byte("QIM_message>")) {
		return nil
	}
	for _, task := range bytes.Split(tasks, []byte("<JAT_task_number>"))[1:] {
		if messages := textsIn(task, "QIM_message"); messages != nil {
			number, _ := leadingNumber(task)
			failures = append(failures, Failure{number, messages[len(messages)-1]})
		}
	}
	return failures
}

// addRequests reads the lists whose tags begin with prefix.
func (s *Submission) addRequests(scope site.Scope, lists []byte, prefix string) {
	for t := range tags(element(lists, prefix+"_hard_resource_list")) {
		if string(t.name) == "CE_name" {
			s.Items = append(s.Items, Item{Scope: scope, Name: t.text()})
		} else if len(s.Items) > 0 {
			s.Items[len(s.Items)-1].set(t)
		}
	}
	s.soft = append(s.soft, textsIn(element(lists, prefix+"_soft_resource_list"), "CE_name")...)
	switch queues := textsIn(element(lists, prefix+"_hard_queue_list"), "QR_name"); scope {
	case site.AllTasks:
		s.Queues = append(s.Queues, queues...)
	case site.MasterTask:
		s.MasterQueues = append(s.MasterQueues, queues...)
	}
}

var chargedPer = map[string]site.Per{"1": site.PerSlot, "true": site.PerSlot, "2": site.PerJob, "3": site.PerHost}

func (d *Item) set(t tag) {
	switch string(t.name) {
	case "CE_stringval":
		d.Value = t.text()
	case "CE_valtype":
		number, _ := strconv.Atoi(t.text())
		d.Type = Type(number)
	case "CE_consumable":
		d.Per = chargedPer[t.text()]
	}
}

func parseOutput(job []byte, home string) Output {
	output := Output{Merged: textOf(job, "JB_merge_stderr") == "true", Directory: textOf(job, "JB_cwd"), Home: home}
	list := "JB_stderr_path_list"
	if output.Merged {
		list = "JB_stdout_path_list"
	}
	output.Path = textOf(element(job, list), "PN_path")
	return output
}

// task returns the part of the document about one; nil if that has not been started.
func (s Submission) task(number int) []byte {
	_, rest, _ := bytes.Cut(s.tasks, fmt.Appendf(nil, "<JAT_task_number>%d<", number))
	part, _, _ := bytes.Cut(rest, []byte("<JAT_task_number>"))
	return part
}

// grant is what a task has been given of one complex on one host.
type grant struct {
	Name   string   `xml:"GRU_name"`
	Host   string   `xml:"GRU_host"`
	Amount float64  `xml:"GRU_amount"`
	IDs    []string `xml:"GRU_resource_map_list>element>RESL_value"`
}

// grantsOf returns one task's. Only Open Cluster Scheduler lists them.
func (s Submission) grantsOf(task int) ([]grant, error) {
	var list struct {
		Grants []grant `xml:",any"`
	}
	err := decode(element(s.task(task), "JAT_granted_resources_list"), &list)
	return list.Grants, err
}
