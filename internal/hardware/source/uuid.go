package source

import "strings"

// IsUUID tells a GPU's UUID, or the start of one, from a number and from a MIG instance's UUID.
func IsUUID(name string) bool { return strings.HasPrefix(name, "GPU-") }
