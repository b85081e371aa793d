//go:build dist

package e2e

import (
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

// withARM returns the start of a command line under which arm64 programs run, with pages of 64K as on a Grace
// host. That takes Debian's glibc: under qemu, the loader of 2.17 starts no program with such pages.
func withARM(t *testing.T) string {
	return "env QEMU_PAGESIZE=65536 " + withARMLibraries(t, testcell.Unpacked(t, "arm64")+"/usr/aarch64-linux-gnu/lib")
}

func withARMLibraries(t *testing.T, dir string) string {
	script, err := filepath.Abs(repository + "/scripts/with-arm64")
	must(t, err)
	command := fmt.Sprintf("%q %q ", script, dir)
	output, err := exec.Command("sh", "-c", command+"true").CombinedOutput()
	testcell.Require(t, err == nil, string(output))
	return command
}

func TestReleaseReportsTheSameOnARM(t *testing.T) {
	t.Parallel()
	x86, arm := newMachine(t, 2), arm64.unpack(t)
	testdriver.BuildWith(t, arm64.compiler(), arm)
	testdriver.SetText(x86.gpus.Cards[1].Name[:], "NVIDIA GH200 \xe2\x84\xa2") // a char has no sign on arm64
	x86.gpus.Cards[1].UncorrectedECC, x86.gpus.Cards[0].Used, x86.gpus.Cards[0].Utilization = 2, 5<<30, 37
	want := startSensor(t, x86.command()).want("count=2", "0.util=37", "error=0")

	for _, start := range []string{withARM(t), withARMLibraries(t, arm64.sysroot()+"/lib64")} {
		sensor := exec.Command("sh", "-c",
			fmt.Sprintf("exec %s env LD_LIBRARY_PATH=%q %[2]q/bin/gpusensor --config %q/config.yaml", start, arm, x86.dir))
		sensor.Env = x86.env()
		got := startSensor(t, sensor).report()
		delete(got, "cuda.slowStart") // which depends on the machine's load
		delete(want, "cuda.slowStart")
		for name := range want {
			wantEqual(t, name+"="+got[name], name+"="+want[name])
		}
		wantEqual(t, len(got), len(want))
	}
}

// The Makefile turns that off with a flag for debugging, which a later compiler may ignore.
func TestReleaseFusesNoMultiplicationOnARM(t *testing.T) {
	t.Parallel()
	program, err := elf.Open(arm64.unpack(t) + "/bin/gpusensor")
	must(t, err)
	defer func() { _ = program.Close() }()
	text := program.Section(".text")
	code, err := text.Data()
	must(t, err)
	lines, err := program.Section(".gopclntab").Data()
	must(t, err)
	// The table counts from Go's first function, which is the lowest address of code in the runtime's module data.
	module, err := program.Section(".go.module").Data()
	must(t, err)
	first := text.Addr + text.Size
	for word := range slices.Chunk(module, 8) {
		if address := binary.LittleEndian.Uint64(word); address >= text.Addr {
			first = min(first, address)
		}
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(lines, first))
	must(t, err)
	fused := map[string]bool{}
	for at := 0; at+4 <= len(code); at += 4 {
		const family = 0x1f // FMADD, FMSUB, FNMADD and FNMSUB, by the instruction's high byte
		if function := table.PCToFunc(text.Addr + uint64(at)); code[at+3] == family && function != nil {
			fused[function.Name] = true
		}
	}
	wantEqual(t, fused["math.log"], true) // or this cannot see them
	for name := range fused {
		if strings.HasPrefix(name, "gpusensor/") {
			t.Errorf("%s has one", name)
		}
	}
}

const looksLikeARM = "mount --bind uname /bin/uname; mount -t overlay -o lowerdir=$PWD/arm:$SGE_ROOT/bin arm $SGE_ROOT/bin; "

// makeARM makes a node pass for an arm64 host. Its Grid Engine stays that for x86-64, behind scripts in
// lx-aarch64, and its SGE_ARCH and PATH still name lx-amd64. qemu cannot confine jobs from a user namespace.
func makeARM(t *testing.T, c *testcell.Cell, node *testcell.Host) {
	node.StopExecd()
	node.Configure("version: 1\njobs: {confine: false}")
	libraries := filepath.Join(c.Dir, "work", "lib64")
	must(t, os.Mkdir(libraries, 0o755))
	testdriver.BuildWith(t, arm64.compiler(), libraries)
	c.Write("uname", "#!/bin/sh\necho aarch64\n")
	c.Write("forward", "#!/bin/bash -p\necho ${0##*/} >>"+c.Dir+"/work/forwarded\nexec "+c.Dir+`/root/bin/lx-amd64/${0##*/} "$@"`)
	node.Run(`cp lib64/* /usr/lib
		install -m 666 /dev/null forwarded
		mkdir -p arm/lx-aarch64
		for name in sge_shepherd qconf qstat qhost qquota; do cp forward arm/lx-aarch64/$name; done
		` + looksLikeARM)
	node.StartExecdUnder(withARM(t))
	c.Master.Await(`[ -z "$(qselect -qs u 2>/dev/null)" ]`)
}

func TestReleaseOnOnePathForBothArchitectures(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 2)
	arm, alice, onARM := c.Nodes[1], c.Master.As("alice"), withARM(t)
	c.Master.Run(`cd $CELL
		rm -r bin
		tar -xf ` + released(t, "*-multiarch.tar.gz") + `
		ln -s gpusensor-*-multiarch/bin bin`)
	makeARM(t, c, arm)
	equip(c, "", []int{2, 2})
	letExecdCatchUp(c)
	wantEqual(t, c.Master.Run("gpusensor setup --export | grep path:"), "path: "+c.Dir+"/bin/gpusensor")

	const unconfined = "visible=0 host=0 open=01234567ctl"
	checkJobs := func() {
		t.Helper()
		first, second := submit(alice, "-l gpu=1,h=node01 probe"), submit(alice, "-V -l gpu=1,h=node02 probe")
		wantEqual(t, finish(alice, first), firstCard)
		wantEqual(t, finish(alice, second), unconfined)
	}
	checkJobs()
	wantText(t, arm.Run("cat forwarded"), "sge_shepherd", "qstat")
	wantEqual(t, alice.Run("qrsh -now n -cwd -l gpu=1,h=node01 $CELL/bin/gpusensor exec ./probe"), firstCard)
	c.Write("both", "qrsh -inherit node02 "+c.Dir+"/bin/gpusensor exec printenv SGE_GPU")
	c.Master.Run(`qconf -sc | sed '/^gpu /s/JOB\|HOST/YES/' >complexes; qconf -Mc complexes; gpusensor setup`)
	wantEqual(t, runJob(alice, "-pe mpi 2 -masterq all.q@node01 -l gpu=1 both"), "0")

	// The JSV and the timer's command work where the head node is of either kind.
	const mistake, refusal = " -l gpu=1,cuda.mem=80 probe", "cuda.mem=80 is 80 bytes"
	wantFailure(t, alice, "qsub"+mistake, 1, refusal)
	onARMHead := func(command string) string {
		c.Write("on-arm", "#!/bin/sh -e\n"+looksLikeARM+onARM+command)
		return "unshare --mount ./on-arm"
	}
	answer := c.Master.Run(`printf '%s\n' START 'PARAM CONTEXT master' 'PARAM l_hard gpu=1,cuda.mem=80' 'PARAM N job' BEGIN QUIT |
		` + onARMHead("$SGE_ROOT/default/common/gpusensor.jsv"))
	wantText(t, answer, refusal)
	tended := c.Master.Run(`: >forwarded
		` + onARMHead("gpusensor tend --dry-run") + `
		cat forwarded`)
	wantText(t, tended, "Dry run", "qhost")
	c.Master.Await("gpusensor doctor")

	// In a queue, one line names the launcher for both.
	c.Master.Run("gpusensor uninstall; gpusensor setup --queue all.q")
	letExecdCatchUp(c)
	wantText(t, c.Master.Run("qconf -sq all.q"), "root@"+c.Dir+"/bin/gpusensor-hook prolog")
	wantEqual(t, arm.Run("cmp $CELL/bin/gpusensor-hook $CELL/bin/aarch64/gpusensor-hook"), "")
	checkJobs()
	wantNothingLeft(t, c)
}

func TestReleaseScriptForBothArchitectures(t *testing.T) {
	t.Parallel()
	testcell.Require(t, os.Geteuid() == 0, "needs root, as the sensor has")
	in := "cd " + t.TempDir() + "; "
	shell(t, nil, in+"tar --strip-components 1 -xf "+released(t, "*-multiarch.tar.gz"))
	wantText(t, shell(t, nil, in+"mkdir links; ln -s $PWD/bin/gpusensor links; links/gpusensor --version"), commit(t))
	wantText(t, shell(t, nil, in+"bin/gpusensor-jsv --help"), "gpusensor jsv")
	wantEqual(t, shell(t, nil, in+`echo 'echo ran' >start; module() { echo "$@"; }; export -f module
		BASH_ENV=start bin/gpusensor exec --replay share/doc/gpusensor/examples/host-1xt4.yaml \
			env -u BASH_ENV bash -c 'module "$@"' - 'a  $b' ''`), "a  $b")

	// On a third kind of machine, execd still gets its answers.
	wantText(t, shell(t, nil, in+"rm -r bin/x86_64; ! bin/gpusensor status"), "there is no program for this machine")
	wantEqual(t, shell(t, nil, in+`mkdir active_jobs; ln -s /bin/true links/logger
		printf '\n\nquit\n\n' | PATH=links:$PATH bin/gpusensor 2>/dev/null | xargs`), "begin end begin end")
}
