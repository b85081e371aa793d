package site

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"path/filepath"

	"gpusensor/internal/sys/file"
)

// Path returns where the site file is, given the cell's common directory.
func Path(commonDir string) string { return filepath.Join(commonDir, "gpusensor.site") }

// Load reads the site file. consumable is that of the configuration: it is the only count
// where there is no file or an error, and one more unless it is DefaultCount.
func Load(commonDir, consumable string) (Site, error) {
	s, found, err := file.ReadState[Site](Path(commonDir))
	if !found {
		return New(consumable), err
	}
	if len(s.Counts)+len(s.SlotQueues) == 0 {
		return New(consumable), fmt.Errorf("%s is damaged: it has no count", Path(commonDir))
	}
	s.Digest = s.Sum()
	return s.WithConsumable(consumable), nil
}

// WithConsumable adds the configuration's consumable to a site that was stored.
func (s Site) WithConsumable(consumable string) Site {
	if consumable == DefaultCount || s.HasCount(consumable) {
		return s
	}
	return s.WithCount(Count{Name: consumable})
}

// Sum returns the Digest that the site has once it is saved.
func (s Site) Sum() string {
	content, _ := json.Marshal(s)
	sum := fnv.New32a()
	_, _ = sum.Write(content)
	return fmt.Sprintf("s%08x", sum.Sum32())
}

// HooksNeedFile reports whether hooks that had only the configuration's consumable to go by
// would give jobs the wrong cards, or leave out the site's own shepherd_cmd.
func (s Site) HooksNeedFile(consumable string) bool {
	return len(s.Counts) != 1 || s.Counts[0].Name != consumable || !s.Counts[0].IsGeneral() ||
		s.Counts[0].Queues != nil || s.SlotQueues != nil ||
		len(s.Layouts)+len(s.Shepherds) > 0
}
