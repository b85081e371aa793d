package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/internal/sys/list"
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

// Table returns a row for each GPU and for each of its parts, then a line for each thing that needs explaining.
func (h Host) Table(colored bool) string {
	t := text.NewTable("GPU", "MODEL", "MEMORY", "UTIL", "TEMP", "HEALTH", "JOB", "USER", "NOTE")
	t.Pattern = "MODEL"
	var explanations strings.Builder
	for _, g := range h.GPUs {
		temperature := "-"
		if g.Celsius != nil {
			temperature = fmt.Sprintf("%d°C", *g.Celsius)
		}
		health, note, color, lines := g.describe()
		for i, r := range g.rows() {
			if i > 0 {
				temperature, note, color = "", "", colorIf(g.Reason != "", text.Red)
				if r.Idle {
					note, color = "idle", cmp.Or(color, text.Yellow)
				}
			}
			isHolder := func(u Unconfined) bool { return r.Holder != nil && r.Holder.JobID == u.JobID }
			concernsRow := func(u Unconfined) bool { return isHolder(u) || i == 0 && g.heldBy(u.JobID) }
			if slices.ContainsFunc(h.Unconfined, concernsRow) {
				note, color = "unconfined", text.Red
			}
			job, user := r.jobAndUser()
			t.AddIn(colorIf(colored, color), r.place, r.name, r.memoryWithBar(),
				r.busyWithBar(), temperature, health, job, user, note)
		}
		for _, line := range lines {
			explanations.WriteString(text.Cut(fmt.Sprintf("GPU %d: %s", g.Index, line), text.TableWidth) + "\n")
		}
	}
	if h.Missing > 0 {
		fmt.Fprintf(&explanations, "The driver no longer lists %s that this host has had.\n", text.Count(h.Missing, "GPU"))
	}
	if h.InsideJob != nil {
		fmt.Fprintf(&explanations, "Job %s sees only its own GPUs, here under the host's numbers.\n", h.InsideJob)
	}
	if h.InsideLogin {
		explanations.WriteString("This login sees only the GPUs of your jobs, here under the host's numbers.\n")
	}
	for _, job := range h.Unconfined {
		line := fmt.Sprintf("Job %s of %s is not confined: %s", job.JobID, job.User, job.Cause)
		explanations.WriteString(text.Line(line) + "\n")
	}
	return strings.TrimRight(t.String()+"\n"+explanations.String(), "\n") + "\n"
}

// describe returns the HEALTH and NOTE cells of the card, and the lines below the table.
func (g GPU) describe() (health, note string, color text.Color, explanations []string) {
	if g.MIG {
		note = "MIG"
	} else if g.ShareableBytes > 0 {
		note = "shared"
	}
	for _, other := range g.SharedWith {
		note = "shared"
		explanations = append(explanations, fmt.Sprintf("shared with job %s of %s", other.JobID, other.User))
	}
	if g.Idle {
		note, color = "idle", text.Yellow
		explanations = append(explanations, "held but idle"+g.idleFor())
	}
	for _, r := range g.rows()[1:] {
		if r.Idle {
			explanations = append(explanations,
				fmt.Sprintf("job %s holds a part but is idle%s", r.Holder.JobID, r.idleFor()))
		}
	}
	for _, p := range g.Processes {
		if p.Job == nil {
			note, color = "stray", text.Yellow
			explanations = append(explanations, fmt.Sprintf("process %d belongs to no job", p.PID))
		} else if !g.heldBy(*p.Job) {
			note, color = "stray", text.Yellow
			explanations = append(explanations,
				fmt.Sprintf("process %d belongs to job %s, which has no grant on it", p.PID, p.Job))
		}
	}
	if note == "stray" && g.Reason == "" && g.Holder == nil && !g.MIG && g.ShareableBytes == 0 {
		explanations = append(explanations, "the hooks give it to no job while that runs")
	}
	residents := list.Map(g.Residents, func(r Resident) string { return r.Name })
	if residents != nil {
		explanations = append(explanations, "the host runs "+text.Some(slices.Compact(residents))+" on it")
	}
	if g.Slow != "" {
		color, explanations = text.Yellow, append([]string{"slow: " + g.Slow}, explanations...)
	}
	if g.Reason != "" {
		color, explanations = text.Red, append(g.whyOutOfService(), explanations...)
	}
	return g.health(), note, color, explanations
}
