package confine

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

func (g Group) restrictV1(allowed []DeviceNode) error {
	inherited, err := os.ReadFile(g.parent().file("devices.list"))
	if err != nil {
		return err
	}
	rule := func(minor int, access string) string { return fmt.Sprintf("c %d:%d %s", nvidiaMajor, minor, access) }
	var deny, allow []string
	for minor := range firstSharedMinor {
		if !slices.Contains(allowed, CardNode(minor)) {
			deny = append(deny, rule(minor, "rwm"))
		}
	}
	// Where only listed devices are allowed, a denial removes only an entry that it matches
	// exactly, so an entry for all GPUs has to be replaced.
	for entry := range strings.Lines(string(inherited)) {
		fields := strings.Fields(entry)
		if len(fields) != 3 || fields[0] != "c" || fields[2] == "m" {
			continue
		}
		if strings.HasPrefix(fields[1], "*:") {
			return fmt.Errorf("the rule %q of %s cannot be narrowed", strings.TrimSpace(entry), g.parent())
		}
		if fields[1] == fmt.Sprintf("%d:*", nvidiaMajor) {
			deny = append(deny, "c "+fields[1]+" rwm")
			for _, node := range append([]DeviceNode{CardNode(firstSharedMinor), CardNode(firstSharedMinor + 1)}, allowed...) {
				allow = append(allow, rule(node.Minor, fields[2]))
			}
		}
	}
	if err := g.write("devices.allow", allow...); err != nil {
		return err
	}
	return g.write("devices.deny", deny...)
}
