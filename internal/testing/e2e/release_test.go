//go:build dist

package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// These tests take what "make dist" built; "make check-dist" runs them.

func released(t *testing.T, pattern string) string {
	top, err := filepath.Abs(repository)
	must(t, err)
	paths, _ := filepath.Glob(filepath.Join(top, "dist", pattern))
	if len(paths) != 1 {
		t.Fatalf("dist has %v for %s", paths, pattern)
	}
	return paths[0]
}

func commit(t *testing.T) string { return shell(t, nil, "git rev-parse --short=12 HEAD") }

// architecture is one that is released, by Go's name and by the kernel's.
type architecture struct{ name, machine string }

var amd64, arm64 = architecture{"amd64", "x86_64"}, architecture{"arm64", "aarch64"}

func (a architecture) compiler() string {
	return os.Getenv("OLD_TOOLCHAIN") + "/bin/" + a.machine + "-conda-linux-gnu-gcc"
}

func (a architecture) sysroot() string {
	return os.Getenv("OLD_TOOLCHAIN") + "/" + a.machine + "-conda-linux-gnu/sysroot"
}

// unpack returns a directory with what is in the tarball.
func (a architecture) unpack(t *testing.T) string {
	root := t.TempDir()
	shell(t, nil, fmt.Sprintf("tar -C %q --strip-components 1 -xf %q", root, released(t, "*-"+a.name+".tar.gz")))
	return root
}

func TestReleaseRunsOnGlibc217(t *testing.T) {
	t.Parallel()
	testcell.Require(t, os.Geteuid() == 0, "needs root, for chroot")
	root := amd64.unpack(t)
	shell(t, nil, fmt.Sprintf("cd %q; cp -a %q/lib64 .; mkdir proc dev; touch dev/null", root, amd64.sysroot()))
	testdriver.BuildWith(t, amd64.compiler(), root+"/lib64")
	testdriver.Create(t, root+"/standin").Fill(2, testdriver.T4)
	wantText(t, shell(t, append(os.Environ(), "STANDIN_NVML=/standin", "ROOT="+root), `unshare --mount sh -ec '
		mount -t proc proc $ROOT/proc; mount --bind /dev/null $ROOT/dev/null
		chroot $ROOT /lib64/libc.so.6; echo | chroot $ROOT /bin/gpusensor; chroot $ROOT /bin/gpusensor --version'`),
		"version 2.17", "cuda.count:2", "cuda.1.name:Tesla_T4", commit(t))
}

func TestReleaseHasTheSameProgramsInEachForm(t *testing.T) {
	t.Parallel()
	for _, a := range []architecture{amd64, arm64} {
		root, deb, rpm := a.unpack(t), released(t, "*_"+a.name+".deb"), released(t, "*."+a.machine+".rpm")
		wantEqual(t, shell(t, nil, "dpkg-deb -f "+deb+" Architecture"), a.name)
		wantEqual(t, shell(t, nil, "rpm --dbpath "+root+"/db -qp --qf '%{ARCH}' "+rpm), a.machine)
		shell(t, nil, fmt.Sprintf(`cd %q; dpkg-deb -x %q deb; mkdir rpm; rpm2archive - <%q | tar -C rpm -xz
			diff -r bin deb/usr/bin; diff -r bin rpm/usr/bin`, root, deb, rpm))
		for _, name := range []string{"gpusensor", "gpusensor-hook"} {
			checkLoads(t, root+"/bin/"+name, a)
		}
	}
}

// checkLoads checks what the kernel and the loader go by. A kernel for arm64 may have pages of 64K.
func checkLoads(t *testing.T, path string, a architecture) {
	binary, err := elf.Open(path)
	must(t, err)
	defer func() { _ = binary.Close() }()
	machine, page := elf.EM_X86_64, uint64(4<<10)
	if a == arm64 {
		machine, page = elf.EM_AARCH64, 64<<10
	}
	wantEqual(t, binary.Machine, machine)
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		paths, _ := binary.DynString(tag)
		wantEqual(t, strings.Join(paths, ":"), "")
	}
	var firstFreePage uint64
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP && strings.HasSuffix(path, "-hook") {
			t.Errorf("%s is not static", path)
		} else if segment.Type != elf.PT_LOAD {
			continue
		}
		if segment.Vaddr%page != segment.Off%page || segment.Vaddr/page < firstFreePage {
			t.Errorf("%s: pages of %d bytes cannot map the segment at %#x", path, page, segment.Vaddr)
		}
		firstFreePage = (segment.Vaddr + segment.Memsz + page - 1) / page
	}
}

// cellWithoutProgram has one node with two cards.
func cellWithoutProgram(t *testing.T) *testcell.Cell {
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Write("probe", probeScript)
	c.Write("holder", "./probe\nuntil [ -e stop.$JOB_ID ]; do sleep 0.1; done\n")
	c.Master.Run("rm $CELL/bin/gpusensor*")
	return c
}

// mainJob goes from an installed program to a job on a GPU, as the README does.
func mainJob(t *testing.T, c *testcell.Cell, prefix string) {
	wantText(t, c.Master.Run("PATH=$PATH:"+prefix+"/bin; gpusensor --version; gpusensor setup; gpusensor doctor"),
		commit(t), "set shepherd_cmd to "+prefix+"/bin/gpusensor ", nothingOpen)
	request := "-l cuda.model='*h100*',cuda.mem=80G " + prefix + "/share/doc/gpusensor/examples/job.sh"
	wantText(t, runJob(c.Master.As("alice"), request), "has GPU 0 of node01")
}

func TestReleaseFromAClone(t *testing.T) {
	t.Parallel()
	staged := t.TempDir()
	shell(t, nil, fmt.Sprintf(`git clone -q file://$(git rev-parse --show-toplevel) %[1]s/clone
		make -s -C %[1]s/clone install DESTDIR=%[1]s/root
		rm -rf %[1]s/clone`, staged))
	c := cellWithoutProgram(t)
	c.Master.Run("cp -a " + staged + "/root/usr/local /usr")
	mainJob(t, c, "/usr/local")
}
