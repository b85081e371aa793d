package setup

import (
	"path/filepath"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
)

const jsvURL = "jsv_url"

// addJSV makes this program the server JSV, and returns the configurations as they will be.
func (p *plan) addJSV(configurations cluster.Configurations, program string) (cluster.Configurations, error) {
	e := newEdit(configurations)
	link := filepath.Join(filepath.Dir(program), cluster.JSVName)
	present := cluster.Command(e.Global.Get(jsvURL))
	if present != "" && !present.Ours() {
		return configurations, hint.Errorf("Grid Engine has one server JSV. Take that one out with qconf -mconf, or keep it and\n"+
			"add this line to sge_request in the cell's common directory:  -jsv "+link, "the policy would replace the server JSV %s", present)
	}
	p.addLink(program, link)
	if present.Program() != link {
		e.setGlobal(jsvURL, link)
		configurations = p.write(e)
		p.caution("with a server JSV, qalter can change only what jsv_allowed_mod lists (now %s); adding l_hard or q_hard there lets users get around the policy",
			e.Global.Get("jsv_allowed_mod"))
	}
	return configurations, nil
}
