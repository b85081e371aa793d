package setup

import (
	"fmt"
	"os"
	"path/filepath"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
)

const shepherdCmd = "shepherd_cmd"

// addShepherd makes the task wrapper run on the hosts.
func (p *plan) addShepherd(e *edit, program string, hosts []string, everywhere bool) error {
	path := filepath.Join(filepath.Dir(program), cluster.ShepherdName)
	if global := cluster.Command(e.Global.Get(shepherdCmd)); everywhere && (global == "" || global.Ours()) {
		e.setGlobal(shepherdCmd, path)
	}
	for _, host := range hosts {
		switch present := cluster.Command(e.Setting(host, shepherdCmd)); {
		case string(present) == path:
		case present == "" || present.Ours():
			e.setLocal(host, shepherdCmd, path)
		case !present.Calls("shepherd"):
			return hint.Errorf(fmt.Sprintf("make the link with ln -s %s %s\n"+
				"and let that script end with this line, in place of sge_shepherd, then run setup again\n  exec %[2]s", cluster.ProgramName, path),
				"the task wrapper would replace the site's own shepherd_cmd on %s: %s", host, present)
		}
	}
	p.addLink(program, path)
	return nil
}

// addLink makes one of the program's other names, if this host has the program but not that.
func (p *plan) addLink(program, link string) {
	if _, err := os.Stat(link); err == nil {
		return
	}
	if _, err := os.Stat(program); err != nil {
		return
	}
	p.local("link "+link+" to "+cluster.ProgramName, func() error { return os.Symlink(cluster.ProgramName, link) })
}
