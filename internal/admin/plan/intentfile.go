package plan

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/yamlfile"
	"gpusensor/internal/text"
)

// YAML returns the intent as ReadIntent takes it.
func (in Intent) YAML() string {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode(in) // all of it can be encoded
	return "version: 1\n" + out.String()
}

// MarshalYAML is the inverse of UnmarshalYAML.
func (b ByModel) MarshalYAML() (any, error) {
	if b.Hosts != nil {
		return b.Hosts, nil
	}
	return b.On, nil
}

// UnmarshalYAML reads true, false or a list.
func (b *ByModel) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		*b = ByModel{On: true, Hosts: []string{}}
		return node.Decode(&b.Hosts)
	}
	if node.Decode(&b.On) != nil {
		return fmt.Errorf("expected true, false or a list of hosts such as [node01], not %.40q", node.Value)
	}
	return nil
}

// ReadIntent reads a file. A list that has lost its items is an error, and never stands for all.
func ReadIntent(path string) (in Intent, err error) {
	file, err := yamlfile.Read(path)
	if err != nil {
		return in, err
	}
	if file.Empty() {
		return in, hint.Errorf("gpusensor setup --export prints one; for plain setup, write \"version: 1\"",
			"%s is empty", path)
	}
	if err := yamlfile.DecodeRules(file, &in); err != nil {
		return in, err
	}
	err = in.tidy(file)
	return in, err
}

// tidy splits lists that are written as the flags are, and returns the first thing that is wrong.
func (in *Intent) tidy(file *yamlfile.File) (first error) {
	check := func(err error, key ...string) {
		if err != nil && first == nil {
			first = file.Errorf(key, "%s: %v", strings.Join(key, "."), err)
		}
	}
	refuse := func(isWrong bool, why string, key ...string) {
		if isWrong {
			check(errors.New(why), key...)
		}
	}
	const isEmpty = "the list is empty; add to it, or take the line out"
	split := func(list *[]string, key ...string) {
		if *list != nil {
			*list = cluster.SplitList(strings.Join(*list, ","))
			refuse(len(*list) == 0, isEmpty, key...)
		}
	}
	refuse(in.Cover != nil && len(in.Cover) == 0, isEmpty, "cover")
	for i := range in.Cover {
		scope, item := &in.Cover[i], strconv.Itoa(i)
		split(&scope.Hosts, "cover", item, "hosts")
		split(&scope.Queues, "cover", item, "queues")
		refuse(scope.Hooks == NoHooks && scope.Queues != nil, "queues do not go with hooks: none", "cover", item)
		refuse(scope.Hooks != Enforce && scope.Parallel, "parallel needs hooks that enforce", "cover", item)
	}
	if in.ByModel != nil {
		split(&in.ByModel.Hosts, "by_model")
	}
	split(&in.Count, "count")
	split(&in.SlotQueues, "slot_queues")
	split(&in.Ignore, "ignore")
	split(&in.CopyQueues, "copy_queues")
	refuse(slices.Contains(in.Count, site.Slots.Name), "name the queues whose slots are cards in slot_queues", "count")
	refuse(in.HandsOutParts() && !in.Cover.Enforces(), "by_model and share need hooks that enforce", "cover")
	for _, host := range slices.Sorted(maps.Keys(in.Share)) {
		refuse(!file.Has("share", host), "write [] to share no card there", "share", host)
		isNoCard := func(index int) bool { return index < 0 || index >= source.MaxGPUs }
		refuse(slices.ContainsFunc(in.Share[host], isNoCard), fmt.Sprint("cards are numbered from 0 to ",
			source.MaxGPUs-1), "share", host)
	}
	if in.Path != "" {
		check(CheckPath(in.Path), "path")
		in.Path = filepath.Clean(in.Path)
	}
	if in.UsageDir != "" {
		check(CheckUsageDir(in.UsageDir), "usage_dir")
		in.UsageDir = filepath.Clean(in.UsageDir)
	}
	refuse(in.Devices < 0 || in.Devices > source.MaxGPUs, fmt.Sprint("expected a number from 1 to ", source.MaxGPUs),
		"devices")
	return first
}

// configurablePath is what survives Grid Engine's lists and a prolog's command line.
var configurablePath = regexp.MustCompile(`^/[\w./+-]+$`)

// CheckPath fails unless Grid Engine can be given the path as that of the program.
func CheckPath(path string) error {
	if !configurablePath.MatchString(path) || filepath.Base(path) != cluster.ProgramName {
		return fmt.Errorf("needs an absolute path of letters, digits and ._+- that ends in /%s", cluster.ProgramName)
	}
	return nil
}

// CheckUsageDir fails for what cannot be an Intent's UsageDir.
func CheckUsageDir(dir string) error {
	if dir != NoUsageDir && (!filepath.IsAbs(dir) || filepath.Clean(dir) == "/" || text.Line(dir) != dir) {
		return fmt.Errorf("is the absolute path of a folder of its own, or none, not %.80q", dir)
	}
	return nil
}
