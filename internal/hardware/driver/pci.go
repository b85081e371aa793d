package driver

import (
	"os"
	"path/filepath"
	"strings"
)

// HasCards reports whether the PCI bus has a display or 3D controller of NVIDIA's, whether
// or not a driver is loaded.
func HasCards() bool {
	const nvidia, displayClass = "0x10de", "0x03"
	devices, _ := filepath.Glob("/sys/bus/pci/devices/*")
	for _, device := range devices {
		if vendor, _ := os.ReadFile(device + "/vendor"); strings.HasPrefix(string(vendor), nvidia) {
			if class, _ := os.ReadFile(device + "/class"); strings.HasPrefix(string(class), displayClass) {
				return true
			}
		}
	}
	return false
}
