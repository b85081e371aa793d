package attribute

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/text"
)

// Finding is one of doctor's on a host.
type Finding struct {
	Name, Message, Remedy string
	IsNote                bool
}

// noteMark is the fourth field of a note.
const noteMark = "n"

// ExaminationHangs takes the place of findings that would be out of date.
var ExaminationHangs = Finding{
	Name:    "host-examination-hangs",
	Message: "its checks have not ended for many load reports, as when a file server hangs",
	Remedy:  "dmesg | grep 'not responding' names such a server",
}

// The findings are one list, cut into as many load values as it takes, which have no complexes. The first
// begins with their number, since qmaster may still have further ones of an execd that was killed.
const (
	findingsName = prefix + "findings"
	pieceLength  = text.MaxField - len("v1/9/")
	mostPieces   = 8
)

func findingsPiece(index int) string {
	if index == 0 {
		return findingsName
	}
	return findingsName + "." + strconv.Itoa(index)
}

// Text is a load value.
type Text struct{ Name, Value string }

// FindingsValues returns the load values for as many of the findings as fit. They count the rest.
func FindingsValues(findings []Finding) (values []Text) {
	var list string
	for i, f := range findings {
		item := escapeWord(f.Name) + ":" + escapeWord(f.Message) + ":" + escapeWord(f.Remedy)
		if f.IsNote {
			item += ":" + noteMark
		}
		item += "/"
		if len(list)+len(item) > mostPieces*pieceLength-len("+99999") {
			list += fmt.Sprint("+", len(findings)-i)
			break
		}
		list += item
	}
	for index := 0; index == 0 || list != ""; index++ {
		end := min(len(list), pieceLength)
		values, list = append(values, Text{findingsPiece(index), list[:end]}), list[end:]
	}
	values[0].Value = fmt.Sprintf("%s/%d/%s", listVersion, len(values), values[0].Value)
	return values
}

// ParseFindings is the inverse of FindingsValues, given a host's load value of each name.
func ParseFindings(loadValue func(name string) string) (findings []Finding, unlisted int, found bool) {
	rest, found := strings.CutPrefix(loadValue(findingsName), listVersion+"/")
	count, list, _ := strings.Cut(rest, "/")
	pieces, _ := strconv.Atoi(count)
	for index := 1; index < min(pieces, mostPieces); index++ {
		list += loadValue(findingsPiece(index))
	}
	if !found {
		return nil, 0, false
	}
	items, unlisted := itemsOf(listVersion + "/" + list)
	for _, fields := range items {
		if len(fields) >= 3 {
			isNote := slices.Contains(fields[3:], noteMark)
			findings = append(findings, Finding{Unescape(fields[0]), Unescape(fields[1]), Unescape(fields[2]), isNote})
		}
	}
	return findings, unlisted, true
}
