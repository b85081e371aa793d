package accounting

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

func optional[N uint64 | float64](figure *N, missing string, format func(float64) string) string {
	if figure == nil {
		return missing
	}
	return format(float64(*figure))
}

func percent(figure float64) string { return fmt.Sprintf("%.0f%%", figure) }

func roundToTenths(figure float64) float64 { return math.Round(figure*10) / 10 }

func minute(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func hours(seconds float64) string { return fmt.Sprintf("%.2f", seconds/3600) }

func kilowattHours(joules float64) string { return fmt.Sprintf("%.2f", joules/3.6e6) }

// size is to a tenth of a GiB, so that it reads well beside a card's.
func size(bytes float64) string {
	if bytes > 0 && bytes < 1<<30 {
		return fmt.Sprintf("%.0fM", max(bytes/(1<<20), 1))
	}
	return strconv.FormatFloat(roundToTenths(bytes/(1<<30)), 'f', -1, 64) + "G"
}

func energy(joules float64) string {
	if joules < 3.6e6 {
		return fmt.Sprintf("%.1f Wh", joules/3600)
	}
	return kilowattHours(joules) + " kWh"
}

// span writes seconds as 45s, 12m or 26h05m.
func span(seconds float64) string {
	switch whole := int(seconds); {
	case whole < 120:
		return fmt.Sprintf("%ds", whole)
	case whole < 3600:
		return fmt.Sprintf("%dm", whole/60)
	default:
		return fmt.Sprintf("%dh%02dm", whole/3600, whole/60%60)
	}
}
