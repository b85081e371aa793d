package jsv

import (
	"bytes"
	"cmp"
	"strconv"

	"gpusensor/internal/submit/policy"
)

// submission is the parameters of one job that the policy needs.
type submission struct {
	job policy.Job
	// Open Cluster Scheduler sends some lists under an old and a new name.
	globalResources, globalQueues, masterQueues string

	context, id, name, verify, firstTask, lastTask, minSlots, maxSlots string

	origin     origin
	launch     launchLine
	jobContext jobContext

	// seenIn has for each parameter the serial of the last job with it. Most jobs have the same, so it is kept.
	seenIn map[string]*int
	serial int
	// lastWasKept says that the last parameter was one with a field here.
	lastWasKept bool
	// uncheckable, unless empty, says why the parameters cannot be trusted.
	uncheckable string
}

// maxParameters bounds the memory that a job's arguments can take.
const maxParameters = 1 << 16

func (s *submission) reset() {
	const usual = 256
	seenIn := s.seenIn
	if seenIn == nil || len(seenIn) > usual {
		seenIn = map[string]*int{}
	}
	*s = submission{seenIn: seenIn, serial: s.serial + 1}
}

// field returns where a parameter is kept, or nil if the policy does not need it.
func (s *submission) field(name []byte) *string {
	switch string(name) {
	case "CONTEXT":
		return &s.context
	case "JOB_ID":
		return &s.id
	case "USER":
		return &s.job.User.Name
	case "GROUP":
		return &s.job.User.Group
	case "N":
		return &s.name
	case "w":
		return &s.verify
	case "P":
		return &s.job.Project
	case "ar":
		return &s.job.Reservation
	case "r":
		return &s.job.Rerun
	case "R":
		return &s.job.Reserve
	case "l_soft", "global_l_soft":
		return &s.job.SoftResources
	case "q_soft", "global_q_soft":
		return &s.job.SoftQueues
	case "m":
		return &s.job.MailWhen
	case "M":
		return &s.job.MailTo
	case "pe_name":
		return &s.job.Environment
	case "t_min":
		return &s.firstTask
	case "t_max":
		return &s.lastTask
	case "pe_min":
		return &s.minSlots
	case "pe_max":
		return &s.maxSlots
	case "l_hard":
		return &s.job.Global.Resources
	case "global_l_hard":
		return &s.globalResources
	case "master_l_hard":
		return &s.job.Master.Resources
	case "slave_l_hard":
		return &s.job.Slave.Resources
	case "q_hard":
		return &s.job.Global.Queues
	case "global_q_hard":
		return &s.globalQueues
	case "masterq":
		return &s.job.Master.Queues
	case "master_q_hard":
		return &s.masterQueues
	case "slave_q_hard":
		return &s.job.Slave.Queues
	}
	return nil
}

// sawName reports whether the parameter N has arrived, even if its value was empty or too long.
func (s *submission) sawName() bool {
	last := s.seenIn["N"]
	return last != nil && *last == s.serial
}

func (s *submission) markUncheckable(why string) { s.uncheckable = cmp.Or(s.uncheckable, why) }

// add reads a line that is not a command. Grid Engine passes on a job's newlines as they
// are, so any line may be the rest of the parameter before it.
func (s *submission) add(line []byte, truncated bool) {
	rest, isParameter := bytes.CutPrefix(line, []byte("PARAM "))
	if !isParameter {
		s.origin.addVariable(line)
		s.launch.addLineBreak()
		s.jobContext.isCut = s.jobContext.isCut || s.jobContext.isLast
		if s.lastWasKept && !bytes.HasPrefix(line, []byte("ENV ")) {
			s.markUncheckable("an option has a line break in it")
		}
		return
	}
	name, value, _ := bytes.Cut(rest, []byte(" "))
	field := s.field(name)
	s.lastWasKept = field != nil
	s.origin.addParameter(name, value)
	s.launch.addParameter(name, value)
	if s.jobContext.isLast = string(name) == "ac"; s.jobContext.isLast {
		s.jobContext.entries, s.jobContext.isCut = string(value), truncated
	}
	name = name[:min(len(name), 40)]
	switch last := s.seenIn[string(name)]; {
	case last != nil && *last == s.serial:
		s.markUncheckable("its parameter " + string(name) + " is given twice")
		return
	case last != nil:
		*last = s.serial
	case s.lastWasKept || len(s.seenIn) < maxParameters:
		s.seenIn[string(name)] = new(s.serial)
	}
	if s.lastWasKept && truncated {
		s.markUncheckable("its parameter " + string(name) + " is longer than the limit of 64 KiB")
	} else if s.lastWasKept {
		*field = string(value)
	}
}

// change takes in a parameter as the site's JSV has set it, which holds under each of its names.
func (s *submission) change(name, value string) {
	if name == "ac" {
		s.jobContext.entries, s.jobContext.isCut = value, false
	}
	synonyms := [][2]string{{"l_hard", "global_l_hard"}, {"q_hard", "global_q_hard"}, {"masterq", "master_q_hard"}}
	for _, names := range synonyms {
		if name == names[0] || name == names[1] {
			*s.field([]byte(names[0])) = value
			if other := s.field([]byte(names[1])); *other != "" {
				*other = value
			}
			return
		}
	}
	if field := s.field([]byte(name)); field != nil {
		*field = value
	}
}

func (s *submission) toJob() policy.Job {
	job := s.job
	job.Interactive, job.IsArray = s.origin.interactive, s.firstTask != s.lastTask
	job.Global.Resources = cmp.Or(job.Global.Resources, s.globalResources)
	job.Global.Queues = cmp.Or(job.Global.Queues, s.globalQueues)
	job.Master.Queues = cmp.Or(job.Master.Queues, s.masterQueues)
	job.Scoped = s.masterQueues != "" || job.Slave.Queues != ""
	if s.minSlots != "" {
		job.MinSlots, _ = strconv.Atoi(s.minSlots)
		job.MaxSlots, _ = strconv.Atoi(s.maxSlots)
	}
	if job.Reservation == "0" {
		job.Reservation = ""
	}
	return job
}

// parameter is one that is sent back.
type parameter struct{ name, value string }

// corrections appends the parameters in which after differs. The others are not sent, so that
// Grid Engine keeps them exactly as submitted.
func (s *submission) corrections(changed []parameter, before, after *policy.Job) []parameter {
	compare := func(name, was, is string) {
		if was != is {
			changed = append(changed, parameter{name, is})
		}
	}
	compare("l_hard", before.Global.Resources, after.Global.Resources)
	if s.globalResources != "" {
		compare("global_l_hard", before.Global.Resources, after.Global.Resources)
	}
	compare("master_l_hard", before.Master.Resources, after.Master.Resources)
	compare("slave_l_hard", before.Slave.Resources, after.Slave.Resources)
	compare("q_hard", before.Global.Queues, after.Global.Queues)
	compare("master_q_hard", before.Master.Queues, after.Master.Queues)
	compare("slave_q_hard", before.Slave.Queues, after.Slave.Queues)
	compare("l_soft", before.SoftResources, after.SoftResources)
	compare("q_soft", before.SoftQueues, after.SoftQueues)
	compare("R", before.Reserve, after.Reserve)
	compare("P", before.Project, after.Project)
	compare("r", before.Rerun, after.Rerun)
	compare("M", before.MailTo, after.MailTo)
	compare("pe_name", before.Environment, after.Environment)
	compare("pe_min", strconv.Itoa(before.MinSlots), strconv.Itoa(after.MinSlots))
	compare("pe_max", strconv.Itoa(before.MaxSlots), strconv.Itoa(after.MaxSlots))
	return changed
}
