package yamlfile

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Over returns the file laid over base, key by key at every depth. A list is one value, and so is
// a section that is an alias or has <<. A key without a value overrides nothing.
func (f *File) Over(base *File) *File {
	both := &File{Path: f.Path, root: merged(f.root, base.root), base: base, inherited: map[*yaml.Node]bool{}}
	for pending := []*yaml.Node{base.root}; len(pending) > 0; pending = append(pending[1:], pending[0].Content...) {
		both.inherited[pending[0]] = true
	}
	return both
}

func merged(over, base *yaml.Node) *yaml.Node {
	if isNull(over) {
		return base
	}
	base = resolve(base)
	if over.Kind != yaml.MappingNode || base.Kind != yaml.MappingNode || child(over, "<<") != nil {
		return over
	}
	both, places := *over, map[string]int{}
	both.Content = slices.Clone(over.Content)
	for i := 0; i+1 < len(over.Content); i += 2 {
		places[over.Content[i].Value] = i + 1
	}
	for pair := range slices.Chunk(base.Content, 2) {
		if at, overridden := places[pair[0].Value]; overridden {
			both.Content[at] = merged(over.Content[at], pair[1])
		} else {
			both.Content = append(both.Content, pair...)
		}
	}
	return &both
}

// Paths returns the files that it is made of, the one that overrides first.
func (f *File) Paths() (paths []string) {
	for layer := f; layer != nil && layer.Path != ""; layer = layer.base {
		paths = append(paths, layer.Path)
	}
	return paths
}

// PathOf returns the file that the key at path comes from.
func (f *File) PathOf(path ...string) string { return f.pathOf(f.find(path...)) }

func (f *File) pathOf(node *yaml.Node) string {
	if f.inherited[node] {
		return f.base.Path
	}
	return f.Path
}

// Setting is a key, with dots between its levels, and where its value comes from.
type Setting struct {
	Key, Value, Path string
	Line             int
}

// Settings lists what the file sets, but for its version. Call it only once the file has been
// decoded, which limits its aliases.
func (f *File) Settings() []Setting { return f.settingsIn(f.root, "") }

func (f *File) settingsIn(section *yaml.Node, parent string) (settings []Setting) {
	for pair := range slices.Chunk(section.Content, 2) {
		key, value := childKey(parent, pair[0]), resolve(pair[1])
		switch {
		case key == "version" || isNull(value):
		case pair[0].Value == "<<":
			settings = append(settings, f.settingsIn(value, parent)...)
		case value.Kind == yaml.MappingNode && len(value.Content) > 0:
			settings = append(settings, f.settingsIn(value, key)...)
		default:
			settings = append(settings, Setting{key, inOneLine(value), f.pathOf(pair[1]), pair[1].Line})
		}
	}
	return settings
}

func inOneLine(node *yaml.Node) string {
	node = resolve(node)
	var items []string
	for i, item := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			items[len(items)-1] += ": " + inOneLine(item)
		} else {
			items = append(items, inOneLine(item))
		}
	}
	switch node.Kind {
	case yaml.SequenceNode:
		return "[" + strings.Join(items, ", ") + "]"
	case yaml.MappingNode:
		return "{" + strings.Join(items, ", ") + "}"
	default:
		return node.Value
	}
}
