//go:build dist

package e2e

import (
	"fmt"
	"os"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// packaged is a cell whose node installs a package. The cell's /usr and /etc are its own, and its hosts share them.
type packaged struct {
	*testcell.Cell
	t           *testing.T
	node, alice *testcell.Host
	// The commands of the package manager. install takes a file, and upgrades too.
	install, remove, verify string
	// file is the released package.
	file string
}

// olderPackage returns one with a lower version and other programs.
func olderPackage(t *testing.T, format string) string {
	dir := t.TempDir()
	shell(t, nil, fmt.Sprintf("%s/packaging/packages %q amd64 0.1 $NFPM %q %s", repository, program, dir, format))
	return dir + "/*." + format
}

func newPackaged(t *testing.T, file string) packaged {
	c := cellWithoutProgram(t)
	return packaged{Cell: c, t: t, node: c.Nodes[0], alice: c.Master.As("alice"), file: released(t, file)}
}

func withDpkg(t *testing.T) packaged {
	p := newPackaged(t, "*_amd64.deb")
	p.node.Run("cp -a /var/lib/dpkg dpkg; mount --bind dpkg /var/lib/dpkg")
	p.install = "dpkg -i --no-triggers --path-include='/usr/share/*' "
	p.remove, p.verify = "dpkg -r --no-triggers gpusensor", "dpkg -V gpusensor"
	return p
}

// withRPM gives rpm a database in which there is only what the package needs of EL7.
func withRPM(t *testing.T) packaged {
	const rpm = "rpm --force-debian --dbpath $CELL/work/rpmdb "
	p := newPackaged(t, "*.x86_64.rpm")
	p.Write("glibc.yaml", `{name: glibc, version: "2.17", version_schema: none, arch: amd64, provides: [/bin/sh]}`)
	p.node.Run(os.Getenv("NFPM") + " package --config glibc.yaml --target glibc.rpm")
	wantFailure(t, p.node, rpm+"-i "+p.file, 1, "glibc >= 2.17 is needed")
	p.node.Run(rpm + "-i glibc.rpm")
	p.install, p.remove, p.verify = rpm+"-U ", rpm+"-e gpusensor", rpm+"-V gpusensor"
	return p
}

const (
	programsStay = "its programs stay in /usr/bin"
	firstCard    = "visible=0 host=0 open=1ctl"
	secondCard   = "visible=0 host=1 open=0ctl"
)

// withoutGap runs a command, and fails the test if a job or an epilog could have missed a program meanwhile.
func (p packaged) withoutGap(command string) string {
	output := p.node.Run(`rm -f done; trap 'touch done; wait' EXIT
		until [ -e done ]; do
			for file in /usr/bin/gpusensor{,-hook,-shepherd}; do [ -x $file ] || { echo GAP $file; exit; }; done
		done &
		` + command)
	wantNoText(p.t, output, "GAP")
	return output
}

// removeWhileNeeded leaves the programs and nothing else.
func (p packaged) removeWhileNeeded() {
	p.t.Helper()
	wantText(p.t, p.withoutGap(p.remove), programsStay, "run gpusensor uninstall")
	wantEqual(p.t, p.leftOver(),
		"/usr/bin/gpusensor /usr/bin/gpusensor-hook /usr/bin/gpusensor-jsv /usr/bin/gpusensor-shepherd")
}

func (p packaged) leftOver() string {
	return p.node.Run(`echo $(find $CELL/layers/usr -path '*gpusensor*' ! -type d | sed "s|$CELL/layers||" | sort)
		grep -h /usr/bin/gpusensor /proc/mounts /var/lib/dpkg/diversions || true`)
}

// installAndUpgrade returns a job that has held the first card since before the upgrade.
func (p packaged) installAndUpgrade(format string) string {
	p.node.Run(p.install + olderPackage(p.t, format))
	mainJob(p.t, p.Cell, "/usr")
	job, _ := hold(p.alice, "-l gpu=1")
	p.node.Run("echo '# edited' >>/etc/logrotate.d/gpusensor")
	wantNoText(p.t, p.withoutGap(p.install+p.file), programsStay)
	p.node.Run("cmp /usr/bin/gpusensor " + amd64.unpack(p.t) + "/bin/gpusensor")
	wantText(p.t, p.node.Run("cat /etc/logrotate.d/gpusensor; sed -i '$d' /etc/logrotate.d/gpusensor"), "# edited")
	wantEqual(p.t, runJob(p.alice, "-l gpu=1 probe"), secondCard)
	wantEqual(p.t, p.node.Run(`. /usr/share/bash-completion/completions/gpusensor
		COMP_WORDS=(gpusensor setup --dr) COMP_CWORD=2; _gpusensor; echo $COMPREPLY
		ls /usr/share/man/man1/gpusensor.1 /usr/share/gpusensor/alerts.yml /etc/profile.d/gpusensor.{sh,csh} >/dev/null`),
		"--dry-run")
	return job
}

// checkJobsAfterRemoval takes a job that holds the first card, and ends it.
func (p packaged) checkJobsAfterRemoval(holder string) {
	without, with := submit(p.alice, "probe"), submit(p.alice, "-l gpu=1 probe")
	wantEqual(p.t, finish(p.alice, without), noGPUs)
	wantEqual(p.t, finish(p.alice, with), secondCard)
	wantEqual(p.t, finish(p.alice, holder), firstCard)
	wantNothingLeft(p.t, p.Cell)
}

// uninstall waits for the sensor's end.
func (p packaged) uninstall() {
	p.Master.Run("gpusensor uninstall")
	p.node.Await("! pgrep -x gpusensor | xargs -r pwdx | grep -q spool/node01")
}

func TestReleaseDeb(t *testing.T) {
	t.Parallel()
	p := withDpkg(t)
	holder := p.installAndUpgrade("deb")
	p.removeWhileNeeded()
	p.checkJobsAfterRemoval(holder)

	// The host is down for repairs, and has been rebooted.
	p.node.Run(p.install + p.file)
	wantEqual(t, p.node.Run(p.verify), "")
	p.node.StopExecd()
	p.node.Run("rm -r /run/gpusensor")
	p.removeWhileNeeded()
	wantText(t, p.node.Run("dpkg -P --no-triggers gpusensor"), programsStay)
	p.node.StartExecd()
	holder, given := hold(p.alice, "-l gpu=1")
	wantEqual(t, given, firstCard)

	// The hooks are gone, but a job that is running still has its epilog.
	p.node.Run(p.install + p.file)
	p.uninstall()
	p.removeWhileNeeded()
	wantEqual(t, finish(p.alice, holder), firstCard)
	wantNoText(t, p.node.Run("dpkg -P --no-triggers gpusensor"), programsStay)
	wantEqual(t, p.leftOver(), "")
	wantEqual(t, runJob(p.alice, "probe"), untouched)
}

func TestReleaseRPM(t *testing.T) {
	t.Parallel()
	p := withRPM(t)
	holder := p.installAndUpgrade("rpm")
	p.removeWhileNeeded()
	p.checkJobsAfterRemoval(holder)

	// The hooks are in the queue, and no job has run since.
	p.node.Run(p.install + p.file)
	wantEqual(t, p.node.Run(p.verify), "")
	p.uninstall()
	p.Master.Run("gpusensor setup --queue all.q")
	p.removeWhileNeeded()
	letExecdCatchUp(p.Cell)
	holder, _ = hold(p.alice, "-l gpu=1")
	p.checkJobsAfterRemoval(holder)

	p.node.Run(p.install + p.file)
	p.uninstall()
	wantEqual(t, p.node.Run(p.remove), "")
	wantEqual(t, p.leftOver(), "")
	wantEqual(t, runJob(p.alice, "probe"), untouched)
}
