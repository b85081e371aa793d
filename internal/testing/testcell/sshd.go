package testcell

import (
	_ "embed"
	"fmt"
	"strings"
)

//go:embed sshd.sh
var sshdScript string

// StartSSHD starts an sshd on each node, for root, alice and bob. Where the nodes have systemd,
// it also starts logind and gives sshd pam_systemd.
func (c *Cell) StartSSHD() {
	c.t.Helper()
	c.Master.Run(fmt.Sprintf("packages=%q\n%s", Unpacked(c.t, "sshd"), sshdScript))
	if c.systemd != nil {
		c.Master.Run("echo session required pam_systemd.so >>/etc/pam.d/sshd")
	}
	for _, node := range c.Nodes {
		node.Run("mkdir /run/sshd")
		if c.systemd == nil {
			node.Run(c.joinCgroups() + "/usr/sbin/sshd")
		} else {
			node.Run(startLogindAndSSHD)
		}
		c.Master.Await("ssh " + node.Name + " true")
	}
}

// startLogindAndSSHD has stand-ins for the units that logind starts for each user.
const startLogindAndSSHD = `cd /run/systemd/system
	printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' Type=oneshot ExecStart=/bin/true >user-runtime-dir@.service
	printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' Slice=user-%i.slice 'ExecStart=/bin/sleep infinity' >user@.service
	printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' BusName=org.freedesktop.login1 \
		ExecStart=/lib/systemd/systemd-logind >systemd-logind.service
	mount -t tmpfs state /var/lib/systemd
	systemctl daemon-reload
	systemctl start systemd-logind
	systemd-run -q --unit ssh -p DefaultDependencies=no /usr/sbin/sshd -D`

// joinCgroups returns the start of a script, which moves it into the cell's cgroups.
func (c *Cell) joinCgroups() string {
	return "for cgroup in " + strings.Join(c.cgroups, " ") +
		"; do [ ! -d $cgroup ] || echo $$ >$cgroup/cgroup.procs; done; "
}
