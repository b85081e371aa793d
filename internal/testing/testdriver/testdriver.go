// Package testdriver builds and steers a stand-in libnvidia-ml, so that tests reach it
// through go-nvml's real C path.
package testdriver

import (
	"cmp"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

//go:embed standin/nvml.c
var source string

// LibraryName is the file that go-nvml opens.
const LibraryName = "libnvidia-ml.so.1"

// Driver470 is a flag for Build that leaves out what driver 470 lacks.
const Driver470 = "-DDRIVER_470"

// ShortProcessRecords is a flag for Build that leaves only the first version of the calls for
// processes, with records of 16 bytes.
const ShortProcessRecords = "-DSHORT_PROCESS_RECORDS"

// HeaderDir returns the directory of go-nvml's nvml.h.
func HeaderDir(t testing.TB) string {
	t.Helper()
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml").Output()
	if err != nil {
		t.Fatalf("finding nvml.h: %v", err)
	}
	return strings.TrimSpace(string(dir))
}

// Build compiles the library into dir, replacing any that is there as a package would.
func Build(t testing.TB, dir string, flags ...string) {
	t.Helper()
	BuildWith(t, cmp.Or(os.Getenv("CC"), "cc"), dir, flags...)
}

// BuildWith is Build with another compiler, such as one for arm64.
func BuildWith(t testing.TB, compiler, dir string, flags ...string) {
	t.Helper()
	library := filepath.Join(dir, LibraryName)
	compile := exec.Command(compiler, append(flags, "-shared", "-fPIC", "-O1", "-I", HeaderDir(t),
		"-Wl,-soname,"+LibraryName, "-Wl,-Bsymbolic", "-o", library+".new", "-x", "c", "-")...)
	compile.Stdin = strings.NewReader(source)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("building the stand-in driver: %v\n%s", err, output)
	}
	if err := os.Rename(library+".new", library); err != nil {
		t.Fatal(err)
	}
}

// Create makes the file of a host without cards, which the library finds at $STANDIN_NVML
// or else /etc/gpusensor/standin. Changes to the returned Host reach the library at once.
func Create(t testing.TB, path string) *Host {
	t.Helper()
	size := int(unsafe.Sizeof(Host{}))
	if err := os.WriteFile(path, make([]byte, size), 0o666); err != nil {
		t.Fatal(err)
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if err := file.Chmod(0o666); err != nil {
		t.Fatal(err)
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	return (*Host)(unsafe.Pointer(&memory[0]))
}
