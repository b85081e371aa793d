package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Aliases and ranges let a small file stand for a huge value, so decoding has a budget. A
// unit of it is one small value, or about this many bytes of a larger one.
const (
	budget       = 1 << 19
	bytesPerUnit = 16
)

// Skipped is the type of a key that is allowed but decoded elsewhere.
type Skipped struct{}

// Decode fills target from the key at path and leaves alone what the file does not set.
// Unlike yaml.Node.Decode it refuses unknown keys and names the key of a wrong value.
func Decode[T any](f *File, target *T, path ...string) error {
	node := f.find(path...)
	if node == nil {
		return nil
	}
	d := decoder{file: f}
	return d.decode(node, reflect.ValueOf(target).Elem(), strings.Join(path, "."))
}

// ErrNoValue says that a key which takes a single value has none.
var ErrNoValue = errors.New("it has no value; give it one, or take the line out")

// DecodeRules is Decode for rules, which must not lapse when their value is commented out. A list
// without a value is empty. A single value that is missing gives ErrNoValue, with the rest decoded.
func DecodeRules[T any](f *File, target *T, path ...string) error {
	node := f.find(path...)
	if node == nil {
		return nil
	}
	d := decoder{file: f, rules: true}
	err := d.decode(node, reflect.ValueOf(target).Elem(), strings.Join(path, "."))
	return cmp.Or(err, d.noValue)
}

type decoder struct {
	file  *File
	spent int
	// rules is set for DecodeRules, and noValue is its first ErrNoValue.
	rules   bool
	noValue error
}

func (d *decoder) missingRule(node *yaml.Node, target reflect.Value, key string) {
	switch target.Kind() {
	case reflect.Struct, reflect.Map:
	case reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), 0, 0))
	default:
		d.noValue = cmp.Or(d.noValue, fmt.Errorf("%w: %w", d.file.errorAt(node, "%s", key), ErrNoValue))
	}
}

func (d *decoder) spend(node *yaml.Node, units int) error {
	d.spent += units
	if d.spent > budget {
		return d.file.errorAt(node,
			"with its aliases and ranges spelled out, this file is too large; check that it is the right one")
	}
	return nil
}

func unitsOf(t reflect.Type) int { return int(t.Size()) / bytesPerUnit }

func (d *decoder) decode(node *yaml.Node, target reflect.Value, key string) error {
	node = resolve(node)
	if err := d.spend(node, 1+len(node.Value)/4); err != nil {
		return err
	}
	if isNull(node) && d.rules {
		d.missingRule(node, target, key)
	}
	if isNull(node) || target.Type() == reflect.TypeFor[Skipped]() {
		return nil
	}
	methods := target.Addr()
	if methods.MethodByName("UnmarshalText").IsValid() || methods.MethodByName("UnmarshalYAML").IsValid() {
		return d.leaf(node, target, key)
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return d.decode(node, target.Elem(), key)
	case reflect.Map:
		target.SetZero() // a key replaces what << brought, and does not add to it
		return d.mapping(node, target, key, 0)
	case reflect.Struct:
		return d.mapping(node, target, key, 0)
	case reflect.Slice:
		return d.list(node, target, key)
	default:
		return d.leaf(node, target, key)
	}
}

// list accepts a single value as a list of one.
func (d *decoder) list(node *yaml.Node, target reflect.Value, key string) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	if err := d.spend(node, len(items)*unitsOf(target.Type().Elem())); err != nil {
		return err
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		if isNull(item) {
			return d.file.errorAt(item, "%s: an item of the list is empty", key)
		}
		if err := d.decode(item, target.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) mapping(node *yaml.Node, target reflect.Value, key string, mergeDepth int) error {
	if node.Kind != yaml.MappingNode {
		return d.file.errorAt(node, "%s: expected indented lines of the form \"key: value\"", key)
	}
	if base := child(node, "<<"); base != nil {
		if mergeDepth > 16 {
			return d.file.errorAt(base, "%s: << is nested too deeply", key)
		}
		if err := d.mapping(resolve(base), target, key, mergeDepth+1); err != nil {
			return err
		}
	}
	if err := d.spend(node, len(node.Content)+unitsOf(target.Type())); err != nil {
		return err
	}
	decodePair := func(name, value *yaml.Node) error { return d.mapEntry(name, value, target, key) }
	if target.Kind() == reflect.Struct {
		known := fields(target)
		decodePair = func(name, value *yaml.Node) error { return d.structField(name, value, known, key) }
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		name := pair[0]
		if seen[name.Value] {
			return d.file.errorAt(name, "%.60q is given twice; keep one", name.Value)
		}
		seen[name.Value] = true
		if name.Value == "<<" {
			continue
		}
		if err := decodePair(name, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func childKey(parent string, name *yaml.Node) string {
	return strings.TrimPrefix(fmt.Sprintf("%s.%.60s", parent, name.Value), ".")
}

func (d *decoder) structField(name, value *yaml.Node, known map[string]reflect.Value, parent string) error {
	field, ok := known[name.Value]
	if !ok {
		return d.file.errorAt(name, "unknown key %.60q; %s takes %s", name.Value,
			cmp.Or(parent, "the top level"), strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	return d.decode(value, field, childKey(parent, name))
}

func (d *decoder) mapEntry(name, value *yaml.Node, target reflect.Value, parent string) error {
	index := reflect.New(target.Type().Key()).Elem()
	element := reflect.New(target.Type().Elem()).Elem()
	if err := d.spend(name, unitsOf(element.Type())); err != nil {
		return err
	}
	if err := d.decode(name, index, parent); err != nil {
		return err
	}
	if err := d.decode(value, element, childKey(parent, name)); err != nil {
		return err
	}
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	target.SetMapIndex(index, element)
	return nil
}

func fields(target reflect.Value) map[string]reflect.Value {
	byKey := map[string]reflect.Value{}
	for field, value := range target.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline":
			maps.Copy(byKey, fields(value))
		case name != "" && name != "-":
			byKey[name] = value
		}
	}
	return byKey
}

func (d *decoder) leaf(node *yaml.Node, target reflect.Value, key string) error {
	isText := target.Addr().MethodByName("UnmarshalText").IsValid()
	if isText && node.Kind != yaml.ScalarNode {
		return d.file.errorAt(node, "%s: expected a single value", key)
	}
	wrongType := func() error {
		return d.file.errorAt(node, "%s: expected %s, not %.60q",
			key, expected(target.Kind()), cmp.Or(node.Value, "a list or section"))
	}
	isNested := func(item *yaml.Node) bool { return resolve(item).Kind != yaml.ScalarNode }
	// Nested values are kept from yaml.v3, which would build an error for every pair of equal keys
	// in them. So are fractions for whole numbers, where it would turn 1.5 into 1.
	nested := slices.ContainsFunc(node.Content, isNested)
	fraction := !isText && target.CanInt() && node.ShortTag() == "!!float"
	if node.Kind == yaml.MappingNode || nested || fraction {
		return wrongType()
	}
	err := node.Decode(target.Addr().Interface())
	if _, isTypeError := errors.AsType[*yaml.TypeError](err); isTypeError {
		return wrongType()
	} else if err != nil {
		return d.file.errorAt(node, "%s: %v", key, err)
	}
	if set, isSet := target.Interface().(interface{ Size() int }); isSet {
		return d.spend(node, set.Size())
	}
	return d.spend(node, len(node.Content))
}

func expected(kind reflect.Kind) string {
	switch kind {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a single value"
	case reflect.Int, reflect.Uint64:
		return "a whole number"
	default:
		return "another kind of value"
	}
}
