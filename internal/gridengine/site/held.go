package site

import "strings"

// Held is the consumable in which the submit policy writes the sum of a job's cards, MIG instances and
// shares, so that one quota can limit them together. It hands out nothing.
const Held = "gpus_held"

// HeldIn returns the same for the jobs of one tier.
func HeldIn(tier string) string { return Held + "." + tier }

// IsHeld reports whether a complex is Held, or that of a tier.
func IsHeld(name string) bool { return name == Held || strings.HasPrefix(name, Held+".") }
