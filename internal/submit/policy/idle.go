package policy

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// Idle says what becomes of a job whose cards have all done nothing for a while.
type Idle struct {
	WarnAfter Patience `yaml:"warn_after"`
	EndAfter  Patience `yaml:"end_after"`
	// DryRun only notes whom it would have ended.
	DryRun bool `yaml:"dry_run"`
	// These take the place of EndAfter.
	Interactive Patience            `yaml:"interactive"`
	Queues      map[string]Patience `yaml:"queues"`
	Users       map[string]Patience `yaml:"users"`
	Projects    map[string]Patience `yaml:"projects"`
}

// Patience is a time, or Never. It is 0 where none is given.
type Patience time.Duration

// Never is longer than any job runs.
const Never = math.MaxInt64

// UnmarshalText reads a Time, or "never".
func (p *Patience) UnmarshalText(text []byte) error {
	var t Time
	if word := strings.ToLower(string(text)); word == "never" || word == "none" {
		*p = Never
		return nil
	} else if t.UnmarshalText(text) != nil || strings.Trim(word, "0123456789.") == "" { // 2 would be two seconds
		return fmt.Errorf("%.40q is neither never nor a time such as 30m, 4h or 2d", text)
	}
	*p = Patience(t.Duration())
	return nil
}

// IdleJob is what tells which times a job has.
type IdleJob struct {
	User, Project string
	// Queues are those that it runs in, and those of which they are copies.
	Queues      []string
	Interactive bool
}

// TimesOf returns after how long a job is warned and ended; each may be Never. Of several exceptions the
// longest holds, and a warning that would not come before the end comes half-way.
func (i Idle) TimesOf(job IdleJob) (warn, end time.Duration) {
	own := max(i.Users[job.User], i.Projects[job.Project])
	for _, queue := range job.Queues {
		own = max(own, i.Queues[queue])
	}
	if job.Interactive {
		own = max(own, i.Interactive)
	}
	return i.withWarning(cmp.Or(own, i.EndAfter, Never))
}

func (i Idle) withWarning(end Patience) (_, _ time.Duration) {
	warn := cmp.Or(i.WarnAfter, Patience(time.Hour))
	if warn >= end && end != Never {
		warn = end / 2
	}
	return time.Duration(warn), time.Duration(end)
}

// FirstWarning returns the least time after which any job is warned.
func (i Idle) FirstWarning() time.Duration {
	ends := []Patience{i.EndAfter, i.Interactive}
	for _, byName := range []map[string]Patience{i.Queues, i.Users, i.Projects} {
		ends = slices.AppendSeq(ends, maps.Values(byName))
	}
	first := time.Duration(Never)
	for _, end := range ends {
		warn, _ := i.withWarning(cmp.Or(end, Never))
		first = min(first, warn)
	}
	return first
}

func (i Idle) unusable() (path []string, problem string) {
	for kind, byName := range []map[string]Patience{i.Queues, i.Users, i.Projects} {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if !plainName.MatchString(name) || name == other {
				return []string{"idle", [...]string{"queues", "users", "projects"}[kind], name},
					"expected one name, without wildcards; end_after is for the rest"
			}
		}
	}
	return nil, ""
}
