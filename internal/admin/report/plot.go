package report

import (
	"fmt"
	"math"

	"gpusensor/internal/admin/accounting"
)

// Places in a plot or a bar are percentages of its size, so that it fits any page and its text keeps its size.

// part is an amount, with the class that colours it.
type part struct {
	class  string
	amount float64
}

func sum(parts []part) (total float64) {
	for _, p := range parts {
		total += p.amount
	}
	return total
}

// segment is a part at its place in a bar.
type segment struct {
	Class        string
	From, Length float64
}

func share(amount, whole float64) float64 { return math.Round(1e4*amount/whole) / 100 }

// stack puts the parts end to end, on a scale that ends at most.
func stack(parts []part, most float64) (bar []segment) {
	from := 0.0
	for _, p := range parts {
		if length := share(p.amount, most); length > 0 {
			bar, from = append(bar, segment{p.class, share(from, most), length}), from+p.amount
		}
	}
	return bar
}

// plot has a column for each day.
type plot struct {
	Label   string
	Columns []column
	Ticks   []tick
	// Has says which classes are drawn, for the legend.
	Has map[string]bool
}

type column struct {
	// From and To are its edges, and Left and Width the place of its bar.
	From, To, Left, Width, Middle float64
	// Label is empty where there is no room for one.
	Label string
	Tip   string
	Bar   []segment
	// Level is the height of the line, if it has one.
	Level *float64
}

// tick is At a distance from the top.
type tick struct {
	At    float64
	Label string
}

// point is what a day shows. Its parts are nil where they are not known.
type point struct {
	parts []part
	level *float64
	tip   string
}

// usePlot is in cards, as a mean over each day.
func usePlot(days []accounting.Period, rows []Row) *plot {
	points := make([]point, len(days))
	for i, row := range rows {
		seconds := days[i].Until.Sub(days[i].Since).Seconds()
		cards := scaled(seconds)
		points[i] = point{parts: divided(heldParts(row), seconds), tip: fmt.Sprintf("%s: %s installed, %s held, %s used",
			row.Day, cards(row.Installed), cards(row.Held), cards(row.Used))}
		if row.Installed != nil {
			points[i].level = new(*row.Installed / seconds)
		}
	}
	return newPlot("Cards installed, held and used on each day", days, points)
}

// lostPlot is in hours.
func lostPlot(days []accounting.Period, rows []Row) *plot {
	points, hours := make([]point, len(days)), scaled(3600)
	for i, row := range rows {
		points[i] = point{parts: divided(lostParts(row), 3600), tip: fmt.Sprintf("%s: %s hours faulty, %s drained",
			row.Day, hours(row.Faulty), hours(row.Drained))}
	}
	return newPlot("Hours out of service on each day", days, points)
}

func divided(parts []part, by float64) []part {
	for i := range parts {
		parts[i].amount /= by
	}
	return parts
}

func newPlot(label string, days []accounting.Period, points []point) *plot {
	p, most := &plot{Label: label, Has: map[string]bool{}}, 0.0
	for _, at := range points {
		most = max(most, sum(at.parts), value(at.level))
	}
	step := stepFor(most)
	steps := math.Floor(most/step) + 1
	for i := range int(steps) + 1 {
		p.Ticks = append(p.Ticks, tick{100 - share(float64(i), steps), fmt.Sprintf("%.6g", float64(i)*step)})
	}
	layout, every := "2", 1
	if len(days) > 31 {
		layout, every = "2 Jan", (len(days)+9)/10
	}
	for i, at := range points {
		x := func(offset float64) float64 { return share(float64(i)+offset, float64(len(days))) }
		c := column{From: x(0), To: x(1), Middle: x(0.5), Tip: at.tip}
		if at.parts == nil { // a band, which does not look like an amount
			c.Left, c.Width, c.Bar = x(0), share(1.02, float64(len(days))), []segment{{"lacking", 0, 100}}
		} else {
			c.Left, c.Width, c.Bar = x(0.12), share(0.76, float64(len(days))), stack(at.parts, steps*step)
		}
		if at.level != nil {
			c.Level, p.Has["installed"] = new(share(*at.level, steps*step)), true
		}
		if i%every == 0 {
			c.Label = days[i].Since.Local().Format(layout)
		}
		for _, s := range c.Bar {
			p.Has[s.Class] = true
		}
		p.Columns = append(p.Columns, c)
	}
	return p
}

// stepFor returns a round distance that gives an axis at most six steps.
func stepFor(most float64) float64 {
	for power := 0.01; ; power *= 10 {
		for _, factor := range []float64{1, 2, 5} {
			if most < 6*factor*power {
				return factor * power
			}
		}
	}
}
