package plan

import (
	"errors"
	"path/filepath"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
)

const jsvURL = "jsv_url"

// Links returns the other names of a program, which are beside it.
func Links(program string) []string {
	return []string{beside(program, cluster.JSVName), beside(program, cluster.ShepherdName)}
}

func beside(program, name string) string { return filepath.Join(filepath.Dir(program), name) }

// jsvSettings make this program the server JSV, if the goal has a policy.
func (v *view) jsvSettings() (settings Settings, err error) {
	if v.goal.Policy == nil {
		return nil, nil
	}
	// Routing to a queue or a project that is not there would fail every job.
	if mismatches := v.goal.Policy.For(v.site).Mismatches(v.Cluster.State); mismatches != nil {
		return nil, errors.Join(mismatches...)
	}
	link, present := beside(v.goal.Path, cluster.JSVName), cluster.Command(v.Global.Get(jsvURL))
	if present != "" && !present.Ours() {
		return nil, hint.Errorf("Grid Engine has one server JSV. Take that one out with qconf -mconf, or keep it and\n"+
			"add this line to sge_request in the cell's common directory:  -jsv "+link,
			"the policy would replace the server JSV %s", present)
	}
	if present.Program() != link {
		settings.set(Address{ConfigurationKind, Global, jsvURL}, link)
		settings.caution("with a server JSV, qalter can change only what jsv_allowed_mod lists (now %s); "+
			"adding l_hard or q_hard there lets users get around the policy", v.Global.Get("jsv_allowed_mod"))
	}
	settings.set(Address{Kind: LinkKind, Object: link}, cluster.ProgramName)
	return settings, nil
}
