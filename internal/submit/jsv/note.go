package jsv

import "strings"

// noteName is the entry of a job's context that says what was changed. qsub prints nothing of a server
// JSV's corrections, and "qstat -j" shows the context.
const noteName = "gpusensor_added="

// jobContext is a job's -ac.
type jobContext struct {
	entries string
	// isLast says that no parameter has come since, and isCut that entries is only the start.
	isLast, isCut bool
}

// appendNote adds the changes to those that a client JSV has noted. Grid Engine takes only a whole context,
// so one that cannot be sent back as it is gets no note.
func (c *jobContext) appendNote(reply []byte, changes string) []byte {
	if c.isCut || len(c.entries)+len(changes) > maxCorrection {
		return reply
	}
	write := func(part string) { reply = append(reply, part...) }
	write("PARAM ac ")
	earlier := ""
	for entry := range strings.SplitSeq(c.entries, ",") {
		if note, isNote := strings.CutPrefix(entry, noteName); isNote {
			earlier = note
		} else if entry != "" {
			write(entry)
			write(",")
		}
	}
	if write(noteName); earlier != "" {
		write(earlier)
		write(" ")
	}
	for part, rest, more := "", changes, true; more; { // a comma would end the entry
		part, rest, more = strings.Cut(rest, ",")
		if write(part); more {
			write(";")
		}
	}
	write("\n")
	return reply
}
