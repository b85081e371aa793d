// Package yamlfile reads versioned YAML files strictly, with errors that give file and line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"syscall"

	"gopkg.in/yaml.v3"

	"gpusensor/internal/hint"
)

const (
	maxBytes = 1 << 20
	// maxItems limits the parser's memory: an item of 2 bytes in the file takes about 300 once parsed.
	maxItems = 150_000
)

// File is a parsed file. An empty one has no keys.
type File struct {
	Path string
	root *yaml.Node
	// base is the file that this one is laid over, if any, and inherited has the nodes that come from there.
	base      *File
	inherited map[*yaml.Node]bool
}

// Read parses the file at path, which must be empty or say "version: 1".
func Read(path string) (*File, error) {
	// Without O_NONBLOCK a FIFO that nobody writes to would hang the sensor.
	source, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, hint.With(err, "check the file's name and permissions")
	}
	defer func() { _ = source.Close() }()
	content, err := io.ReadAll(io.LimitReader(source, maxBytes+1))
	if err != nil {
		return nil, hint.With(err, "name a readable file")
	}
	if len(content) > maxBytes {
		return nil, hint.Errorf("check that it is the right file", "%s is larger than the limit of 1 MiB", path)
	}
	return Parse(path, content)
}

// Parse is Read for content that is already in memory.
func Parse(path string, content []byte) (*File, error) {
	f := &File{Path: path, root: &yaml.Node{Kind: yaml.MappingNode, Line: 1}}
	if countItems(content) > maxItems {
		return nil, hint.Errorf("check that it is the right file",
			"%s has more than the limit of %d keys and items", path, maxItems)
	}
	documents := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, f.syntaxError(err)
		}
		top := document.Content[0]
		switch {
		case isNull(top):
		case !f.Empty():
			return nil, f.errorAt(top, "a second YAML document begins here; remove the --- line")
		case top.Kind != yaml.MappingNode:
			return nil, f.errorAt(top, "expected lines of the form \"key: value\", with a blank after the colon")
		default:
			f.root = top
		}
	}
	if version := f.find("version"); !f.Empty() && version == nil {
		return nil, f.errorAt(f.root, "the line \"version: 1\" is missing")
	} else if version != nil && version.Value != "1" {
		return nil, f.errorAt(version, "version %.20q is unknown: this gpusensor reads version 1", version.Value)
	}
	return f, nil
}

// countItems counts the characters that can begin or separate keys and items, outside comment lines.
func countItems(content []byte) (count int) {
	for line := range bytes.Lines(content) {
		// YAML ends a comment at other line breaks too.
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) &&
			!bytes.ContainsAny(bytes.TrimSpace(line), "\r\u0085\u2028\u2029") {
			continue
		}
		for _, separator := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n", "-\r"} {
			count += bytes.Count(line, []byte(separator))
		}
	}
	return count
}

// Empty reports whether the file has no keys.
func (f *File) Empty() bool { return len(f.root.Content) == 0 }

// Has reports whether the key at path is there and has a value.
func (f *File) Has(path ...string) bool {
	node := f.find(path...)
	return node != nil && !isNull(node)
}

// Errorf returns an error at the line of the key at path, or of its nearest ancestor.
// An item of a list is named by its index.
func (f *File) Errorf(path []string, format string, args ...any) error {
	for f.find(path...) == nil {
		path = path[:len(path)-1]
	}
	return f.errorAt(f.find(path...), format, args...)
}

func (f *File) errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.pathOf(node), node.Line, fmt.Sprintf(format, args...))
}

var yamlErrorPattern = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

func (f *File) syntaxError(err error) error {
	place, message := f.Path, err.Error()
	if parts := yamlErrorPattern.FindStringSubmatch(message); parts != nil {
		message = parts[2]
		if parts[1] != "" {
			place += ":" + parts[1]
		}
	}
	return hint.Errorf("save it as UTF-8, use plain spaces and no tabs or no-break spaces, "+
		"and put quotes around values that begin with * or @",
		"%s: not valid YAML: %s", place, message)
}

func (f *File) find(path ...string) *yaml.Node {
	node := f.root
	for _, step := range path {
		if node = child(resolve(node), step); node == nil {
			return nil
		}
	}
	return node
}

func child(parent *yaml.Node, step string) *yaml.Node {
	if parent.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i < len(parent.Content) {
			return parent.Content[i]
		}
		return nil
	}
	for i := 0; i+1 < len(parent.Content); i += 2 {
		if parent.Content[i].Value == step {
			return parent.Content[i+1]
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
