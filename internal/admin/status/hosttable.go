package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/text"
)

func bar(share float64) string {
	const width = 5
	full := int(math.Ceil(width * min(max(share, 0), 1)))
	return strings.Repeat("█", full) + strings.Repeat("░", width-full)
}

func colorIf(colored bool, color text.Color) text.Color {
	if !colored {
		return ""
	}
	return color
}

// Table returns a row for each GPU, then a line for each thing that needs explaining.
func (h Host) Table(colored bool) string {
	t := text.NewTable("GPU", "MODEL", "MEMORY", "LOAD", "TEMP", "HEALTH", "JOB", "USER", "NOTE")
	var explanations strings.Builder
	for _, g := range h.GPUs {
		memory, load, temperature, job, user := "-", "-", "-", "-", "-"
		if g.UsedBytes != nil && g.TotalBytes != nil && *g.TotalBytes > 0 {
			used, total := float64(*g.UsedBytes)/(1<<30), float64(*g.TotalBytes)/(1<<30)
			memory = fmt.Sprintf("%s %4.1f/%.0fG", bar(used/total), used, total)
		}
		if g.Utilization != nil {
			load = fmt.Sprintf("%s %3d%%", bar(float64(*g.Utilization)/100), *g.Utilization)
		}
		if g.Celsius != nil {
			temperature = fmt.Sprintf("%d°C", *g.Celsius)
		}
		if g.Holder != nil {
			job, user = g.Holder.String(), g.Holder.User
		}
		health, note, color, lines := g.describe()
		if slices.ContainsFunc(h.Unconfined, func(u Unconfined) bool { return g.heldBy(u.JobID) }) {
			note, color = "unconfined", text.Red
		}
		t.AddIn(colorIf(colored, color), strconv.Itoa(g.Index), cmp.Or(strings.TrimPrefix(g.Model, "NVIDIA "), "-"), memory, load, temperature, health, job, user, note)
		for _, line := range lines {
			explanations.WriteString(text.Cut(fmt.Sprintf("GPU %d: %s", g.Index, line), text.TableWidth) + "\n")
		}
	}
	for _, job := range h.Unconfined {
		explanations.WriteString(text.Line(fmt.Sprintf("Job %s of %s is not confined: %s", job.JobID, job.User, job.Cause)) + "\n")
	}
	return strings.TrimRight(t.String()+"\n"+explanations.String(), "\n") + "\n"
}

// describe returns the HEALTH and NOTE cells of the card, and the lines below the table.
func (g GPU) describe() (health, note string, color text.Color, explanations []string) {
	if g.MIG {
		note = "MIG"
	}
	for _, other := range g.SharedWith {
		note = "shared"
		explanations = append(explanations, fmt.Sprintf("shared with job %s of %s", other.JobID, other.User))
	}
	if g.Idle {
		note, color = "idle", text.Yellow
		explanations = append(explanations, "held but idle")
	}
	for _, p := range g.Processes {
		if p.Job == nil {
			note, color = "stray", text.Yellow
			explanations = append(explanations, fmt.Sprintf("process %d belongs to no job", p.PID))
		} else if !g.heldBy(*p.Job) {
			note, color = "stray", text.Yellow
			explanations = append(explanations, fmt.Sprintf("process %d belongs to job %s, which has no grant on it", p.PID, p.Job))
		}
	}
	switch {
	case g.Reason == "":
		return "ok", note, color, explanations
	case !g.Healthy:
		health = "faulty"
	case g.Drained:
		health = "drained"
	default:
		health = "closed"
	}
	return health, note, text.Red, append([]string{g.Reason}, explanations...)
}
