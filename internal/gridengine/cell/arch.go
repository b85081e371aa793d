package cell

import (
	"encoding/binary"
	"io"
	"os"
)

// archNames returns what the flavours call the directory in $SGE_ROOT/bin for a GOARCH. Older ones have
// the kernel's word for arm64, and Open Cluster Scheduler has ulx for glibc 2.17.
func archNames(goarch string) (names []string) {
	machines := []string{goarch}
	if goarch == "arm64" {
		machines = append(machines, "aarch64")
	}
	for _, system := range []string{"lx-", "lx26-", "lx24-", "ulx-"} {
		for _, machine := range machines {
			names = append(names, system+machine)
		}
	}
	return names
}

// isForOtherHosts reports whether a program is for x86-64 where goarch is arm64, or the reverse. A cell with
// both has them side by side, and qsub -V or a line in cron brings one host's PATH and SGE_ARCH to another.
func isForOtherHosts(path, goarch string) bool {
	const machineAt, x86, arm = 18, 62, 183 // in an ELF header
	other, isOneOfBoth := map[string]uint16{"amd64": arm, "arm64": x86}[goarch]
	program, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = program.Close() }()
	var header [machineAt + 2]byte
	_, _ = io.ReadFull(program, header[:])
	return isOneOfBoth && string(header[:4]) == "\x7fELF" && binary.LittleEndian.Uint16(header[machineAt:]) == other
}
