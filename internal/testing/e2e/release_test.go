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

func TestReleaseRunsOnGlibc217(t *testing.T) {
	testcell.Require(t, os.Geteuid() == 0, "needs root, for chroot")
	toolchain, root := os.Getenv("OLD_TOOLCHAIN"), t.TempDir()
	shell(t, nil, fmt.Sprintf("cd %q; tar --strip-components 1 -xf %q; cp -a %q/x86_64-conda-linux-gnu/sysroot/lib64 .; mkdir proc dev; touch dev/null",
		root, released(t, "*.tar.gz"), toolchain))
	binary, err := elf.Open(root + "/bin/gpusensor")
	must(t, err)
	defer func() { _ = binary.Close() }()
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		paths, _ := binary.DynString(tag)
		wantEqual(t, strings.Join(paths, ":"), "")
	}

	t.Setenv("CC", toolchain+"/bin/x86_64-conda-linux-gnu-gcc")
	testdriver.Build(t, root+"/lib64")
	testdriver.Create(t, root+"/standin").Fill(2, testdriver.T4)
	wantText(t, shell(t, append(os.Environ(), "STANDIN_NVML=/standin", "ROOT="+root), `unshare --mount sh -ec '
		mount -t proc proc $ROOT/proc; mount --bind /dev/null $ROOT/dev/null
		chroot $ROOT /lib64/libc.so.6; echo | chroot $ROOT /bin/gpusensor; chroot $ROOT /bin/gpusensor --version'`),
		"version 2.17", "cuda.count:2", "cuda.1.name:Tesla_T4", commit(t))
}

func TestReleaseRPM(t *testing.T) {
	wantText(t, readFile(t, released(t, "*.x86_64.rpm")), "gpusensor-hook", "gpusensor-shepherd", "gpusensor-jsv", "gpusensor.1", "alerts.yml", "/etc/logrotate.d/", "/etc/profile.d/")
}

// mainJob goes from an installed program to a job on a GPU, as the README does.
func mainJob(t *testing.T, install, prefix string) *testcell.Cell {
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	c.Master.Run("rm $CELL/bin/gpusensor*; " + install)
	wantText(t, c.Master.Run("PATH=$PATH:"+prefix+"/bin; gpusensor --version; gpusensor setup; gpusensor doctor"),
		commit(t), "set shepherd_cmd to "+prefix+"/bin/gpusensor ", nothingOpen)
	wantText(t, runJob(c.Master.As("alice"), "-l cuda.model='*h100*',cuda.mem=80G "+prefix+"/share/doc/gpusensor/examples/job.sh"), "has GPU 0 of node01")
	return c
}

func TestReleaseDeb(t *testing.T) {
	t.Parallel()
	// The cell's /usr and /etc are its own; dpkg's database has to be made so.
	const private = "cp -a /var/lib/dpkg dpkg; mount --bind dpkg /var/lib/dpkg; "
	install := "dpkg -i --no-triggers --path-include='/usr/share/*' " + released(t, "*.deb")
	c := mainJob(t, private+install, "/usr")
	c.Write("holder", "echo visible $SGE_GPU; until [ -e stop.$JOB_ID ]; do sleep 0.1; done")
	_, before := hold(c.Master, "-l gpu=1")
	c.Master.Run(install)
	_, after := hold(c.Master, "-l gpu=1")
	wantEqual(t, before+", "+after, "visible 0, visible 1")
	wantEqual(t, c.Master.Run(`. /usr/share/bash-completion/completions/gpusensor
		COMP_WORDS=(gpusensor setup --dr) COMP_CWORD=2; _gpusensor; echo $COMPREPLY; ls /usr/share/man/man1/gpusensor.1 /usr/share/gpusensor/alerts.yml /etc/logrotate.d/gpusensor >/dev/null`), "--dry-run")
	wantText(t, c.Master.Run("mkdir -p /run/gpusensor; touch /run/gpusensor/hooked; dpkg -r --no-triggers gpusensor"), "run gpusensor uninstall")
}

func TestReleaseFromAClone(t *testing.T) {
	t.Parallel()
	staged := t.TempDir()
	shell(t, nil, fmt.Sprintf("git clone -q file://$(git rev-parse --show-toplevel) %[1]s/clone; make -s -C %[1]s/clone install DESTDIR=%[1]s/root; rm -rf %[1]s/clone", staged))
	mainJob(t, "cp -a "+staged+"/root/usr/local "+"/usr", "/usr/local")
}
