package attribute

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"gpusensor/gpu"
	"gpusensor/internal/text"
)

// Use is what a host knows of a card beyond its readings.
type Use struct {
	Holders []Holder
	// Unlisted counts the holders for which the value had no room.
	Unlisted  int
	Instances []Instance
	// Reason says why the card is out of service, and Slow why it is slow.
	Reason, Slow string
	// Drain is an administrator's, and nil if there is none.
	Drain *Drain
	// XIDs has the latest first.
	XIDs []XIDCount
}

// Holder is a job that has the card, or a part of it.
type Holder struct {
	Job, User string
	// Idle is how long it has done nothing there; unknown while it works.
	Idle gpu.Reading[time.Duration]
	// Instance is the place of its MIG instance in Use.Instances.
	Instance gpu.Reading[uint64]
	// ShareBytes and UsedBytes are the size of its share, and how much of that it uses.
	ShareBytes, UsedBytes gpu.Reading[uint64]
}

// Instance is a MIG instance.
type Instance struct {
	Profile                            string
	GPUInstance, TotalBytes, UsedBytes gpu.Reading[uint64]
	// ComputeInstance is known for one that has only a part of its GPU instance, and Utilization for one that is held.
	ComputeInstance, Utilization gpu.Reading[uint64]
}

// The attributes of a card's Use. A list has a version and then its items, with "/" between
// them. An item has words and then figures, each after a letter, with ":" between them.
var (
	CardJobs = Row[Use]{"jobs", "RESTRING", exactly,
		"The jobs that hold it, as in `v1/17.1:alice:i600` for one that has been idle for 600 s; absent if none", holdersValue}
	CardInstances = Row[Use]{"instances", "RESTRING", exactly,
		"Its MIG instances with their ids and their total and used MiB, as in `v1/1g.10gb:g7:s9728:u0`, then any compute instance's id after `c` and utilisation after `p`; absent if none", instancesValue}
	CardReason = Row[Use]{"reason", "RESTRING", exactly, "Why it is out of service, with `_` for a blank and `+2C` for the byte of a comma, and so on; absent if it is not",
		func(u *Use) value { return textValue(escape(u.Reason)) }}
	CardSlow = Row[Use]{"slow", "RESTRING", exactly, "Why it is slow: `power_brake`, `heat` or `hardware_slowdown`; absent if it is not",
		func(u *Use) value { return textValue(escape(u.Slow)) }}
	CardDrain = Row[Use]{"drain", "RESTRING", exactly,
		"When an administrator drained it, in milliseconds since 1970, who and why, as in `v1/1798621200000:carol:fan`; absent if nobody has", drainValue}
)

// OfUse are reported with those of Live.
var OfUse = []Row[Use]{CardJobs, CardInstances, CardReason, CardDrain, CardSlow, CardXIDs}

const (
	listVersion = "v1"
	mib         = 1 << 20
)

// A reason is escaped as in a URL's query, but with other signs.
var (
	fromQuery = strings.NewReplacer("+", "_", "%3A", ":", "%", "+", "_", "+5F", "~", "+7E")
	toQuery   = strings.NewReplacer("_", "+", "+", "%")
)

// escape writes any text in the signs that a load value can have.
func escape(words string) string {
	return fromQuery.Replace(url.QueryEscape(words))
}

// Unescape reads a value that has words. It drops what is left of a sign in which the value was cut.
func Unescape(value string) string {
	if last := strings.LastIndexByte(value, '+'); last >= 0 && last > len(value)-len("+2C") {
		value = value[:last]
	}
	words, err := url.QueryUnescape(toQuery.Replace(value))
	if err != nil {
		return value
	}
	return strings.ToValidUTF8(words, "")
}

func appendWord(item []byte, word string) []byte {
	const longest = 64
	return text.AppendValue(item, strings.Map(func(r rune) rune {
		if r == '/' || r == ':' {
			return '_'
		}
		return r
	}, word[:min(len(word), longest)]))
}

func appendFigure(item []byte, letter byte, figure gpu.Reading[uint64], unit uint64) []byte {
	if !figure.Known {
		return item
	}
	return strconv.AppendUint(append(item, ':', letter), (figure.Value+unit/2)/unit, 10)
}

// listValue has as many items as fit in a load value, and then "+N" for the rest.
func listValue[Item any](items []Item, appendItem func([]byte, Item) []byte) value {
	if len(items) == 0 {
		return value{}
	}
	list := []byte(listVersion)
	for i, item := range items {
		longer := appendItem(append(list, '/'), item)
		if len(longer) > text.MaxField-len("/+99999") {
			return textValue(fmt.Sprintf("%s/+%d", list, len(items)-i))
		}
		list = longer
	}
	return textValue(string(list))
}

func holdersValue(u *Use) value {
	return listValue(u.Holders, func(item []byte, h Holder) []byte {
		item = appendWord(append(appendWord(item, h.Job), ':'), h.User)
		idleSeconds := gpu.Reading[uint64]{Value: uint64(h.Idle.Value / time.Second), Known: h.Idle.Known}
		item = appendFigure(item, 'i', idleSeconds, 1)
		item = appendFigure(item, 'm', h.Instance, 1)
		return appendFigure(appendFigure(item, 's', h.ShareBytes, mib), 'u', h.UsedBytes, mib)
	})
}

func instancesValue(u *Use) value {
	return listValue(u.Instances, func(item []byte, i Instance) []byte {
		item = appendFigure(appendWord(item, i.Profile), 'g', i.GPUInstance, 1)
		item = appendFigure(appendFigure(item, 's', i.TotalBytes, mib), 'u', i.UsedBytes, mib)
		return appendFigure(appendFigure(item, 'c', i.ComputeInstance, 1), 'p', i.Utilization, 1)
	})
}

// itemsOf returns the fields of each item. A list of another version has none.
func itemsOf(list string) (items [][]string, unlisted int) {
	list, known := strings.CutPrefix(list, listVersion+"/")
	if !known {
		return nil, 0
	}
	for item := range strings.SplitSeq(list, "/") {
		if rest, isCount := strings.CutPrefix(item, "+"); isCount {
			unlisted, _ = strconv.Atoi(rest)
		} else {
			items = append(items, strings.Split(item, ":"))
		}
	}
	return items, unlisted
}

func figureIn(fields []string, letter string, unit uint64) gpu.Reading[uint64] {
	for _, field := range fields {
		if digits, found := strings.CutPrefix(field, letter); found {
			figure, err := strconv.ParseUint(digits, 10, 32)
			return gpu.Reading[uint64]{Value: figure * unit, Known: err == nil}
		}
	}
	return gpu.Reading[uint64]{}
}

// ParseUse reads the values of OfUse. It skips what it does not know.
func ParseUse(jobs, instances, reason, slow string) Use {
	holders, unlisted := itemsOf(jobs)
	use := Use{Unlisted: max(unlisted, 0), Reason: Unescape(reason), Slow: Unescape(slow)}
	for _, fields := range holders {
		if len(fields) < 2 {
			continue
		}
		figures := fields[2:]
		idle := figureIn(figures, "i", uint64(time.Second))
		use.Holders = append(use.Holders, Holder{
			Job: fields[0], User: fields[1],
			Idle:       gpu.Reading[time.Duration]{Value: time.Duration(idle.Value), Known: idle.Known},
			Instance:   figureIn(figures, "m", 1),
			ShareBytes: figureIn(figures, "s", mib), UsedBytes: figureIn(figures, "u", mib),
		})
	}
	parts, _ := itemsOf(instances)
	for _, fields := range parts {
		figures := fields[1:]
		use.Instances = append(use.Instances, Instance{
			Profile: fields[0], GPUInstance: figureIn(figures, "g", 1), ComputeInstance: figureIn(figures, "c", 1),
			TotalBytes: figureIn(figures, "s", mib), UsedBytes: figureIn(figures, "u", mib),
			Utilization: figureIn(figures, "p", 1),
		})
	}
	return use
}
