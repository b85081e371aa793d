package accounting

import (
	"maps"
	"math"
	"slices"
	"time"

	"gpusensor/internal/host/usage"
	"gpusensor/internal/submit/policy"
)

// Terms say what is summed for each account.
type Terms struct {
	Weights policy.Weights `json:"weights,omitempty"`
	// HalfLife is 0 where no recent use is wanted.
	HalfLife time.Duration `json:"half_life,omitempty"`
	Periods  []Period      `json:"periods,omitempty"`
}

func (t Terms) equal(other Terms) bool {
	return maps.Equal(t.Weights, other.Weights) && t.HalfLife == other.HalfLife &&
		slices.EqualFunc(t.Periods, other.Periods, Period.Equal)
}

// Equal compares the moments, whatever their zones.
func (p Period) Equal(other Period) bool {
	return p.Since.Equal(other.Since) && p.Until.Equal(other.Until)
}

// since returns the time before which a record adds nothing, or less than a millionth of itself.
func (t Terms) since(now time.Time) time.Time {
	const halvings, longest = 20, 5 * 365 * 24 * time.Hour
	since := now.Add(-halvings * min(t.HalfLife, longest))
	for _, period := range t.Periods {
		if period.Since.Before(since) {
			since = period.Since
		}
	}
	return since
}

// Account is a user in a project, which is "" for none.
type Account struct {
	User    string `json:"user"`
	Project string `json:"project,omitempty"`
}

// Charge is what an account has been charged, in seconds.
type Charge struct {
	Account
	// Recent counts each second by half for every half-life that has passed since.
	Recent float64 `json:"recent,omitempty"`
	// InPeriods has a sum for each of the Terms' periods.
	InPeriods []float64 `json:"in_periods,omitempty"`
}

// charges sums records as of one moment.
type charges struct {
	terms     Terms
	now       time.Time
	price     Price
	byAccount map[Account]*Charge
}

func newCharges(terms Terms, now time.Time) *charges {
	return &charges{terms, now, Price{Weights: terms.Weights}, map[Account]*Charge{}}
}

func (c *charges) of(a Account) *Charge {
	if c.byAccount[a] == nil {
		c.byAccount[a] = &Charge{Account: a, InPeriods: make([]float64, len(c.terms.Periods))}
	}
	return c.byAccount[a]
}

// fading returns what is left now of a second that was charged at that time.
func (c *charges) fading(at time.Time) float64 {
	return math.Exp2(-c.now.Sub(at).Seconds() / c.terms.HalfLife.Seconds())
}

func (c *charges) addRecord(r *usage.Record) {
	rate := 0.0
	for i := range r.GPUs {
		rate += c.price.Rate(&r.GPUs[i])
	}
	charge, end := c.of(Account{r.User, r.Project}), r.End()
	for i, period := range c.terms.Periods {
		if from, to, within := period.clip(r.Start, end); within {
			charge.InPeriods[i] += rate * to.Sub(from).Seconds()
		}
	}
	if c.terms.HalfLife > 0 {
		ahead := max(end.Sub(c.now), 0) // a host's clock may be
		charge.Recent += rate * c.terms.HalfLife.Seconds() / math.Ln2 *
			(c.fading(end.Add(-ahead)) - c.fading(r.Start.Add(-ahead)))
	}
}

// add takes in sums that were made at that time.
func (c *charges) add(earlier []Charge, at time.Time) {
	for _, one := range earlier {
		charge := c.of(one.Account)
		if one.Recent > 0 {
			charge.Recent += one.Recent * min(c.fading(at), 1)
		}
		for i, seconds := range one.InPeriods[:min(len(one.InPeriods), len(charge.InPeriods))] {
			charge.InPeriods[i] += seconds
		}
	}
}

// list leaves out the accounts that have next to nothing.
func (c *charges) list() (all []Charge) {
	const least = 0.01
	for _, charge := range c.byAccount {
		isPositive := func(seconds float64) bool { return seconds > 0 }
		if charge.Recent >= least || slices.ContainsFunc(charge.InPeriods, isPositive) {
			all = append(all, *charge)
		}
	}
	return all
}

// PeriodOf returns the time that a budget covers now; false for one whose dates have not come, or are over.
func PeriodOf(b policy.Budget, now time.Time) (period Period, isInForce bool) {
	year, month, _ := now.Date()
	switch zone := now.Location(); b.Per {
	case policy.Month:
		period = monthOf(now)
	case policy.Quarter:
		month -= (month - 1) % 3
		period = Period{firstMoment(year, month, 1, zone), firstMoment(year, month+3, 1, zone)}
	default:
		period = Period{
			firstMoment(b.From.Year(), b.From.Month(), b.From.Day(), zone),
			firstMoment(b.To.Year(), b.To.Month(), b.To.Day()+1, zone),
		}
	}
	return period, !now.Before(period.Since) && now.Before(period.Until)
}
