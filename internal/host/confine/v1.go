package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/hardware/driver/caps"
)

// capMinorCount is the number of minors in /dev/nvidia-caps: 135 for each of 32 cards, and 4 more.
const capMinorCount = 32*135 + 4

func (n DeviceNode) rule(access string) string {
	return "c " + strconv.Itoa(n.Major) + ":" + strconv.Itoa(n.Minor) + " " + access
}

func (g Group) restrictV1(r rules) error {
	inherited, err := os.ReadFile(g.parent().file("devices.list"))
	if err != nil {
		return err
	}
	if !strings.HasPrefix(string(inherited), "a ") {
		return g.narrowList(r, string(inherited))
	}
	nodes, err := r.candidates()
	if err != nil {
		return err
	}
	var deny []string
	for _, node := range nodes {
		if r.denies(node) {
			deny = append(deny, node.rule("rwm"))
		}
	}
	return g.write("devices.deny", deny...)
}

func (g Group) changeV1(r rules) error {
	for _, node := range r.allowed {
		for _, access := range []string{"rwm", "rw", "r"} { // each fails if it is more than the parent allows
			if g.write("devices.allow", node.rule(access)) == nil {
				break
			}
		}
	}
	own, err := os.ReadFile(g.file("devices.list"))
	if err != nil {
		return err
	}
	if !strings.HasPrefix(string(own), "a ") {
		return g.narrowList(r, string(own))
	}
	return g.restrictV1(r)
}

// narrowList is for a cgroup in which only listed devices are allowed. There a denial removes
// only an entry that it matches exactly, so an entry for a whole major has to be replaced.
func (g Group) narrowList(r rules, inherited string) error {
	kept := append([]DeviceNode{CardNode(firstSharedMinor), CardNode(firstSharedMinor + 1)}, r.allowed...)
	var deny, allow []string
	for entry := range strings.Lines(inherited) {
		fields := strings.Fields(entry)
		if len(fields) != 3 || fields[0] != "c" || fields[2] == "m" {
			continue
		}
		majorText, minorText, _ := strings.Cut(fields[1], ":")
		major, err := strconv.Atoi(majorText)
		if err != nil {
			return fmt.Errorf("the rule %q of %s cannot be narrowed", strings.TrimSpace(entry), g.parent())
		}
		if minor, err := strconv.Atoi(minorText); err == nil {
			if node := (DeviceNode{major, minor}); r.denies(node) {
				deny = append(deny, node.rule("rwm"))
			}
		} else if r.covers(major) {
			deny = append(deny, "c "+fields[1]+" rwm")
			for _, node := range kept {
				if node.Major == major {
					allow = append(allow, node.rule(fields[2]))
				}
			}
		}
	}
	if err := g.write("devices.allow", allow...); err != nil {
		return err
	}
	return g.write("devices.deny", deny...)
}

// candidates returns the nodes to consider in a cgroup that allows whatever it does not deny.
// There no rule can make an exception to the denial of a whole major.
func (r rules) candidates() ([]DeviceNode, error) {
	var nodes []DeviceNode
	for minor := range firstSharedMinor {
		nodes = append(nodes, CardNode(minor))
	}
	const drmNodesOfAKind, firstRenderMinor = 64, 128
	for minor := range drmNodesOfAKind {
		nodes = append(nodes, DeviceNode{drmMajor, minor}, DeviceNode{drmMajor, firstRenderMinor + minor})
	}
	for _, major := range r.capsMajors {
		minors, err := r.capMinorsOf(major)
		if err != nil {
			return nil, fmt.Errorf("cannot list the device nodes of MIG instances: %w", err)
		}
		slices.Sort(minors)
		for _, minor := range slices.Compact(minors) {
			nodes = append(nodes, DeviceNode{major, minor})
		}
	}
	return nodes, nil
}

// capMinorsOf returns the minors that exist as nodes, and those that would be of use if they
// were made later. The kernel compares each denial with all before it, so denying every minor
// takes longer than a prolog may, and is left for a host whose driver does not list them.
func (r rules) capMinorsOf(major int) ([]int, error) {
	if major != r.hostMajor {
		return everyCapMinor(), nil
	}
	minors, err := r.host.Nodes()
	minors = append(append(minors, caps.ConfigMinor, caps.MonitorMinor), r.host.ProfilerMinors()...)
	hasInstance := slices.ContainsFunc(r.allowed, func(node DeviceNode) bool { return node.Major == major })
	if err != nil || !hasInstance {
		return minors, err
	}
	table, err := r.host.Table()
	if errors.Is(err, fs.ErrNotExist) {
		return append(minors, everyCapMinor()...), nil
	} else if err != nil {
		return nil, err
	}
	for _, node := range r.allowed {
		if node.Major != nvidiaMajor {
			continue
		}
		ofCard, err := table.OfCard(node.Minor)
		if err != nil {
			return nil, err
		}
		minors = slices.AppendSeq(minors, maps.Values(ofCard))
	}
	return minors, nil
}

func everyCapMinor() []int {
	minors := make([]int, capMinorCount)
	for minor := range minors {
		minors[minor] = minor
	}
	return minors
}
