package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"time"
)

// Budget is the GPU hours that a user or a project may be charged:
// in each month or quarter, or from one day to another.
type Budget struct {
	// One of User and Project is set. "other" stands for each that has no budget of its own for the time being.
	User    string  `yaml:"user"`
	Project string  `yaml:"project"`
	Hours   *Number `yaml:"hours"`
	Per     Term    `yaml:"per"`
	// From and To are both included.
	From Date `yaml:"from"`
	To   Date `yaml:"to"`
}

// Name returns that of the user or the project.
func (b Budget) Name() string { return cmp.Or(b.User, b.Project) }

// IsForEachOther reports whether it names nobody.
func (b Budget) IsForEachOther() bool { return b.Name() == other }

// Term is how often a budget is new.
type Term string

// The terms. A quarter begins in January, April, July or October.
const (
	Month   Term = "month"
	Quarter Term = "quarter"
)

// UnmarshalText reads one of the values.
func (t *Term) UnmarshalText(text []byte) error { return oneOf(t, text, Month, Quarter) }

// Date is a day, as its midnight in UTC.
type Date struct{ time.Time }

// UnmarshalText reads year, month and day.
func (d *Date) UnmarshalText(text []byte) (err error) {
	if d.Time, err = time.Parse("2006-1-2", string(text)); err != nil {
		return fmt.Errorf("%.40q is not a day such as 2027-03-31", text)
	}
	return nil
}

func (p *Policy) unusableBudget() (path []string, problem string) {
	for i, b := range p.Budgets {
		isDated := !b.From.IsZero() || !b.To.IsZero()
		switch {
		case (b.User == "") == (b.Project == ""):
			problem = "a budget needs either a user or a project"
		case !plainName.MatchString(b.Name()):
			problem = fmt.Sprintf("%.60q is not one name, or %s for each of the rest", b.Name(), other)
		case b.Hours == nil:
			problem = "a budget needs its hours"
		case isDated == (b.Per != "") || b.From.IsZero() != b.To.IsZero():
			problem = "a budget needs either per: month, per: quarter, or both from and to"
		case b.To.Before(b.From.Time):
			problem = "its to is before its from"
		default:
			continue
		}
		return []string{"budgets", strconv.Itoa(i)}, problem
	}
	return nil, ""
}
