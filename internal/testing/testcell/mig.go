package testcell

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpusensor/internal/testing/testdriver"
)

// EnableMIG gives the host what the kernel's driver has for MIG: its entries in /proc, and in
// /dev/nvidia-caps config, monitor and a node for each instance that GPUs.Partition could make
// on the host's cards. Call it once, after GPUs.Fill.
func (h *Host) EnableMIG() {
	h.cell.t.Helper()
	root := filepath.Join(h.dir(), "mig")
	testdriver.WriteProc(h.cell.t, root)
	nodes := filepath.Join(root, "nvidia-caps")
	h.cell.must(os.Mkdir(nodes, 0o755))
	minors := []int{1, 2}
	for _, card := range h.GPUs.Cards[:h.GPUs.Count] {
		first := int(card.DeviceMinor)
		for minor := testdriver.CapMinor(first, 1); minor < testdriver.CapMinor(first, 1+testdriver.MaxInstances); minor++ {
			minors = append(minors, minor)
		}
	}
	for _, minor := range minors {
		number := unix.Mkdev(testdriver.CapsMajor, uint32(minor))
		h.cell.must(unix.Mknod(filepath.Join(nodes, fmt.Sprint("nvidia-cap", minor)), unix.S_IFCHR, int(number)))
	}
	h.Run(fmt.Sprintf(`cd %q
		cp -a nvidia-caps /dev
		chmod 444 /dev/nvidia-caps/*
		mount --bind proc/devices /proc/devices
		mount --bind proc/driver /proc/driver`, root))
}

// OpenCaps is a bash command that prints "caps=" and the minors in /dev/nvidia-caps that it may
// open, in order and with commas between them. A node without a driver behind it fails
// differently from one that is denied.
const OpenCaps = `echo "caps=$(LC_ALL=C cat /dev/nvidia-caps/* 2>&1 | ` +
	`sed -n '/not permitted/d; s/.*nvidia-cap\([0-9]\+\):.*/\1/p' | sort -n | paste -sd,)"`
