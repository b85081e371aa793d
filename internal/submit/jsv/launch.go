package jsv

import (
	"bytes"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/submit/policy"
	"gpusensor/internal/text"
)

// launchLine finds "qsub -b y gpusensor launch …". Grid Engine joins such a job's arguments with blanks
// and gives them to a shell, which would split and expand them a second time.
type launchLine struct {
	isBinary, isOurs, launches, hasNoShell bool
	// inArgument says that the last parameter was one, and hasSpecial that a shell would change some.
	inArgument, hasSpecial, hasLineBreak bool
}

const launchRule = "launch"

func (l *launchLine) addParameter(name, value []byte) {
	l.inArgument = false
	switch string(name) {
	case "b":
		l.isBinary = string(value) == "y"
	case "shell": // which is sent only if it is not the default
		l.hasNoShell = true
	case "CMDNAME":
		l.isOurs = string(value) == cluster.ProgramName || bytes.HasSuffix(value, []byte("/"+cluster.ProgramName))
	case "CMDARG0":
		l.launches = string(value) == "launch"
	default:
		if l.inArgument = l.isOurs && bytes.HasPrefix(name, []byte("CMDARG")); l.inArgument {
			l.hasSpecial = l.hasSpecial || text.Quote(string(value)) != string(value)
		}
	}
}

func (l *launchLine) addLineBreak() { l.hasLineBreak = l.hasLineBreak || l.inArgument }

// keepArguments takes the shell away from such a job, if that would change its arguments.
func (l *launchLine) keepArguments(verdict *policy.Verdict, corrections []parameter) []parameter {
	switch {
	case !l.isBinary || !l.isOurs || !l.launches:
	case l.hasLineBreak:
		*verdict = policy.Refuse(launchRule,
			"Grid Engine would cut an argument of launch at its line break. Put the command in a script")
		return nil
	case l.hasSpecial && !l.hasNoShell:
		verdict.Changes, verdict.Rules = append(verdict.Changes, "-shell n"), append(verdict.Rules, launchRule)
		return append(corrections, parameter{"shell", "y"}) // both flavours read a JSV's value the wrong way round
	}
	return corrections
}
