package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

// loginShell stays logged in, and runs each script that appears as $1.ask.
const loginShell = `#!/bin/bash
cd "$(dirname "$0")"
while :; do
	until [ -e $1.ask ]; do sleep 0.05; done
	mv $1.ask $1.script; . ./$1.script >$1.partial 2>&1; mv $1.partial $1.answer
done
`

// stayLoggedIn returns a function that runs a script in one lasting login.
func stayLoggedIn(c *testcell.Cell, user string, node *testcell.Host) (run func(script string) string) {
	name, host := user+"-"+node.Name, c.Master.As(user)
	host.Run(fmt.Sprintf("ssh -n %s $PWD/shell %s >/dev/null 2>&1 &", node.Name, name))
	return func(script string) string {
		c.Write(name+".new", script)
		c.Master.Run(fmt.Sprintf("rm -f %[1]s.answer; mv %[1]s.new %[1]s.ask", name))
		c.Master.Await("[ -e " + name + ".answer ]")
		return c.Master.Run("cat " + name + ".answer")
	}
}

// holdOpen starts a process that has a card's node open, and prints its id. With no driver
// behind the node, only O_PATH opens it.
func holdOpen(minor int) string {
	return fmt.Sprintf(`perl -e 'sysopen(CARD, "/dev/nvidia%d", 010000000) or die; fork or sleep 999' >/dev/null
		pgrep -n -u $(id -u) perl`, minor)
}

func addPAMLine(t *testing.T, c *testcell.Cell) {
	line := strings.Replace(readFile(t, repository, "examples/pam-sshd"), "/usr/bin/", c.Dir+"/bin/", 1)
	c.Master.Run(`cat ` + c.Write("line", line) + ` >>/etc/pam.d/sshd
		sed -i /^wheel:/d /etc/group
		echo wheel:x:42200: >>/etc/group`)
	c.Write("shell", loginShell)
}

// checkLogins needs an idle node with four cards.
func checkLogins(t *testing.T, c *testcell.Cell, node *testcell.Host) {
	t.Helper()
	const onlyOpen = "visible=unset host=unset open="
	alice, bob, here := c.Master.As("alice"), c.Master.As("bob"), "-l gpu=1,h="+node.Name
	ssh := "ssh " + node.Name + " $PWD/probe"
	early := stayLoggedIn(c, "alice", node)
	wantEqual(t, early("./probe"), onlyOpen+"ctl")

	first, _ := hold(alice, here)
	bobs, _ := hold(bob, here)
	second, _ := hold(alice, here)
	wantEqual(t, early("./probe"), onlyOpen+"13ctl")
	wantEqual(t, alice.Run(ssh), onlyOpen+"13ctl")
	wantEqual(t, bob.Run(ssh), onlyOpen+"2ctl")
	wantEqual(t, c.Master.Run(ssh), untouched)
	program := c.Dir + "/bin/gpusensor"
	wantEqual(t, early(`(eval "$(`+program+` env)"; ./probe)`), "visible=0,1 host=0,2 open=13ctl")
	status := early(program + " status")
	wantText(t, status, "This login sees only the GPUs of your jobs", first+".1", second+".1")
	wantNoText(t, status, "no longer lists")

	onFirst, onSecond := early(holdOpen(3)), early(holdOpen(1))
	node.Run("rm -r /run/gpusensor") // which can be made again
	node.Await("[ -e /run/gpusensor/logins/alice ]")
	finish(alice, first)
	wantEqual(t, early("./probe"), onlyOpen+"1ctl")
	node.Run("grep -q perl /proc/" + onSecond + "/cmdline && ! grep -qs perl /proc/" + onFirst + "/cmdline")
	wantEqual(t, runJob(bob, here+" probe"), "visible=0 host=0 open=3ctl")
	bob.Run("touch stop." + bobs)
	finish(alice, second)
	finish(bob, bobs)
	wantEqual(t, early("./probe"), onlyOpen+"ctl")
	wantText(t, early(program+" status"), "you have none here")
	c.Write("alice-"+node.Name+".ask", "exit")
}

// checkQlogin has sshd serve qlogin, which keeps to its own job's card.
func checkQlogin(t *testing.T, c *testcell.Cell) {
	t.Helper()
	alice := c.Master.As("alice")
	client := c.Write("qlogin-client", "#!/bin/sh\nexec ssh -p $2 $1 "+c.Dir+"/work/probe\n")
	c.Master.Run(editGlobal("qlogin_daemon", "/usr/sbin/sshd -i") + editGlobal("qlogin_command", client))
	other, _ := hold(alice, "-l gpu=1,h=node01")
	letExecdCatchUp(c)
	wantText(t, alice.Run("qlogin -now n -l gpu=1,h=node01"), " open=2ctl")
	finish(alice, other)
	wantNoText(t, c.Nodes[0].Syslog(), "left its cgroup", "may not be kept")
}

func TestLoginsBySSH(t *testing.T) {
	t.Parallel()
	c := gpuCell(t, "", 4, 4)
	node, alice := c.Nodes[0], c.Master.As("alice")
	useCgroupV2(c.Nodes[1])
	wantNoText(t, c.Master.Run("gpusensor doctor"), "login by ssh")
	c.StartSSHD()
	c.Master.Await("gpusensor doctor | grep 'note .*a login by ssh can open every card on node0.*2'")
	addPAMLine(t, c)
	c.Master.Await("! gpusensor doctor | grep 'login by ssh'")
	for _, node := range c.Nodes {
		checkLogins(t, c, node)
	}
	checkQlogin(t, c)
	wantNothingLeft(t, c)

	// What a login uses of a shared card counts against the job's share.
	c.Master.Run("gpusensor setup --share node02:3")
	sharer, _ := hold(alice, "-l gpu_mem=10G")
	pid, err := strconv.Atoi(alice.Run("ssh node02 'sleep 999 >/dev/null 2>&1 & echo $!'"))
	must(t, err)
	c.Nodes[1].GPUs.Cards[3].SetProcess(pid, 11<<30)
	alice.Await("grep -q 'it is ended, since it uses 11G' out." + sharer)

	const ssh, confined = "ssh node01 $PWD/probe", "visible=unset host=unset open=ctl"
	c.Master.Run("sed -i 's/^wheel:.*/&bob/' /etc/group")
	wantEqual(t, c.Master.As("bob").Run(ssh), untouched)
	c.Master.Run("sed -i 's/hook login$/& --exempt sudo/' /etc/pam.d/sshd")
	wantEqual(t, c.Master.As("bob").Run(ssh), confined)

	// What the session has set does not reach the program.
	c.Write("variables", "GOMEMLIMIT=4GB\n")
	c.Master.Run("sed -i \"1i session required pam_env.so conffile=/dev/null envfile=$PWD/variables\" /etc/pam.d/sshd")
	wantEqual(t, alice.Run(ssh), confined)

	// No fault locks anybody out.
	node.Run("flock /run/gpusensor/lock " +
		"sh -c 'touch locked; while [ -e locked ]; do sleep 0.1; done' >/dev/null 2>&1 &")
	node.Await("[ -e locked ]")
	wantEqual(t, alice.Run(ssh), untouched)
	node.Run("rm locked")
	awaitLog(t, node, `a login of "alice" may not be kept to its jobs' GPUs`)
	c.Master.Run(`mkdir broken
		cp ../bin/gpusensor-hook broken
		sed -i s,/bin/gpusensor-hook,/work/broken/gpusensor-hook, /etc/pam.d/sshd`)
	wantEqual(t, alice.Run(ssh), untouched)
	c.Write("broken/gpusensor", "#!/bin/sh\nexec /bin/sleep 999\n")
	wantEqual(t, alice.Run(ssh), untouched)
	c.Master.Run("rm -r broken")
	wantEqual(t, alice.Run(ssh), untouched)
}

func TestLoginsBySSHWithPAMSystemd(t *testing.T) {
	t.Parallel()
	for _, v1 := range []bool{false, true} {
		t.Run(fmt.Sprint("cgroup v1 ", v1), func(t *testing.T) {
			t.Parallel()
			c := systemdCell(t, testcell.Systemd{CgroupV1: v1}, 1)
			c.StartSSHD()
			addPAMLine(t, c)
			stirred := stayLoggedIn(c, "bob", c.Nodes[0])
			wantText(t, stirred("cat /proc/self/cgroup"), "/session-", "/gpusensor.node01.bob@login")
			c.Nodes[0].Run(stirSystemd)
			wantText(t, stirred("./probe"), "open=ctl")
			if !v1 { // as what tmux or systemd-run --user has the user's systemd start
				const inManager = `echo $$ >$(find /sys/fs/cgroup -name user@$(id -u bob).service)/cgroup.procs; ./probe`
				job, _ := hold(c.Master.As("bob"), "-l gpu=1")
				wantText(t, c.Nodes[0].Run(inManager), "open=3ctl")
				finish(c.Master.As("bob"), job)
				wantText(t, c.Nodes[0].Run(inManager), "open=ctl")
				c.Nodes[0].Run("echo SEATS=seat0 >>/run/systemd/users/$(id -u bob)") // bob sits down at the host
				c.Nodes[0].Await("sh -c '" + inManager + "' | grep open=01234567ctl")
				c.Nodes[0].Run("sed -i /^SEATS=seat0/d /run/systemd/users/$(id -u bob)")
				c.Nodes[0].Await("sh -c '" + inManager + "' | grep open=ctl")
			}
			c.Write("bob-node01.ask", "exit")
			checkLogins(t, c, c.Nodes[0])
			checkQlogin(t, c)
			wantNoText(t, c.Nodes[0].Run("gpusensor doctor"), "pam_systemd")
			wantNothingLeft(t, c)
		})
	}
}
