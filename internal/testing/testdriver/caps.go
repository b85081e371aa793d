package testdriver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// CapsMajor is the major of the stand-in's /dev/nvidia-caps. Kernels give it to a real driver
// only after more than a hundred others.
const CapsMajor = 400

// The real driver's numbering: after config and monitor, each card has a minor for each of its
// GPU instances, followed by those of that one's compute instances.
const (
	firstCapMinor    = 3
	cardsWithCaps    = 32
	gpuInstances     = 15
	computeInstances = 8
)

// CapMinor returns the minor of a GPU instance of the card /dev/nvidiaN. That of its compute
// instance C is 1+C more.
func CapMinor(cardMinor, gpuInstance int) int {
	return firstCapMinor + (cardMinor*gpuInstances+gpuInstance)*(1+computeInstances)
}

// CapMinors returns the two minors in /dev/nvidia-caps that the card's instance n has now.
func (h *Host) CapMinors(card, n int) []int {
	c := &h.Cards[card]
	minor := CapMinor(int(c.DeviceMinor), int(c.Instances[n].GPUInstance))
	return []int{minor, minor + 1 + int(c.Instances[n].ComputeInstance)}
}

// WriteProc writes proc/devices and proc/driver/nvidia-caps/mig-minors under root.
func WriteProc(t testing.TB, root string) {
	t.Helper()
	write := func(name, content string) {
		path := filepath.Join(root, "proc", name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
	write("devices", fmt.Sprintf("Character devices:\n  1 mem\n  5 /dev/tty\n136 pts\n195 nvidia\n195 nvidiactl\n"+
		"%d nvidia-caps-imex-channels\n%d nvidia-caps\n\nBlock devices:\n  7 loop\n", CapsMajor-1, CapsMajor))
	var table strings.Builder
	table.WriteString("config 1\nmonitor 2\n")
	for card := range cardsWithCaps {
		for gi := range gpuInstances {
			fmt.Fprintf(&table, "gpu%d/gi%d/access %d\n", card, gi, CapMinor(card, gi))
			for ci := range computeInstances {
				fmt.Fprintf(&table, "gpu%d/gi%d/ci%d/access %d\n", card, gi, ci, CapMinor(card, gi)+1+ci)
			}
		}
	}
	write("driver/nvidia-caps/mig-minors", table.String())
}
