package plan

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
)

var (
	jsvURL        = Address{ConfigurationKind, Global, "jsv_url"}
	jsvAllowedMod = Address{ConfigurationKind, Global, "jsv_allowed_mod"}
)

const (
	// everySwitch lets qalter do with a server JSV what it does without one. qmaster has no word for that.
	everySwitch = "a,ac,ar,A,b,binding,c_interval,c_occasion,ckpt,CMDNAME,cwd,dl,e,h,hold_jid,hold_jid_ad,i,j,js," +
		"l_hard,l_soft,m,masterq,M,notify,N,o,p,P,pe_name,pe_min,pe_max,q_hard,q_soft,r,R,S,t,tc,v,w," +
		"global_l_hard,global_l_soft,global_q_hard,global_q_soft,master_l_hard,master_q_hard,slave_l_hard,slave_q_hard"
	// usualSwitches are those that Grid Engine is installed with.
	usualSwitches = "ac,h,i,e,o,j,M,N,p,w"
)

// IsJSV reports whether the address bears on the server JSV.
func (a Address) IsJSV() bool { return a == jsvURL || a == jsvAllowedMod || a.Kind == ScriptKind }

// ServerJSV returns the jsv_url; "" if there is none.
func (s *State) ServerJSV() cluster.Command { return cluster.Command(s.Global.Get(jsvURL.Entry)) }

// sitesJSV returns the server JSV that the site has, or had before setup; "" if none.
func (s *State) sitesJSV() cluster.Command {
	present := s.ServerJSV()
	if !present.Ours() {
		return present
	}
	own := s.Record.originalOr(jsvURL, string(present), string(cluster.SitesJSVIn(s.scripts[present.Program()])))
	if strings.EqualFold(own, "none") {
		return ""
	}
	return cluster.Command(own)
}

// sitesSwitches returns jsv_allowed_mod as the site has it, or had it before setup.
func (s *State) sitesSwitches() string {
	present, _ := s.Global.Lookup(jsvAllowedMod.Entry)
	if present == everySwitch {
		return s.Record.originalOr(jsvAllowedMod, present, usualSwitches)
	}
	return s.Record.originalOr(jsvAllowedMod, present, present)
}

// Links returns the other names of a program, which are beside it.
func Links(program string) []string {
	return []string{beside(program, cluster.JSVName), beside(program, cluster.ShepherdName)}
}

func beside(program, name string) string { return filepath.Join(filepath.Dir(program), name) }

// jsvSettings make this program the server JSV: with the policy once that has been asked for, and else
// without it if the goal covers everything. Other goals only keep up one that is there.
func (v *view) jsvSettings() (Settings, error) {
	switch present := v.ServerJSV(); {
	case v.declinesJSV():
		return v.withoutJSV(), nil
	case v.goal.Policy != nil, present.IsPolicyJSV():
		return v.policyJSV()
	case present.IsChecksJSV(), !present.Ours() && v.goal.coversAll() && v.goal.coversQueues():
		return v.checksJSV(), nil
	}
	return nil, nil
}

// declinesJSV reports whether this run or an earlier one has been asked for none.
func (v *view) declinesJSV() bool {
	wasDeclined := v.asked != nil && v.asked.NoJSV && !v.ServerJSV().Ours()
	return v.goal.NoJSV || wasDeclined && v.goal.Policy == nil
}

// withoutJSV gives the site its own back.
func (s *State) withoutJSV() (settings Settings) {
	if present := s.ServerJSV(); present.Ours() {
		byName := cmp.Or(string(s.sitesJSV()), s.None())
		settings.set(jsvURL, s.Record.originalOr(jsvURL, string(present), byName))
	}
	settings.set(jsvAllowedMod, s.sitesSwitches())
	return append(settings, s.withoutScripts()...)
}

func (s *State) withoutScripts() (settings Settings) {
	for _, path := range scriptPaths(s.CommonDir) {
		if s.MayWrite {
			settings.set(Address{Kind: ScriptKind, Object: path}, "")
		}
	}
	return settings
}

// withScript makes a script the server JSV, run as the user that the site's own was run as.
func (v *view) withScript(name, content string) (settings Settings, err error) {
	path := filepath.Join(v.CommonDir, name)
	switch {
	case v.scripts[path] == "" && !v.SharesWithQmaster:
		return nil, errors.New("qmaster may not have this host's " + v.CommonDir)
	case v.scripts[path] != content && !v.MayWrite:
		return nil, errors.New(v.CommonDir + " cannot be written")
	case v.RunsNoScripts || !configurablePath.MatchString(path):
		return nil, errors.New("qmaster cannot run a script in " + v.CommonDir)
	}
	settings = v.withoutScripts()
	settings.set(Address{Kind: ScriptKind, Object: path}, content)
	settings.set(jsvURL, v.sitesJSV().User()+path)
	return settings, nil
}

const whereToInstallJSV = "run setup on qmaster's host, as root or as Grid Engine's admin user"

// checksJSV costs nobody qalter, unless the site has limited that for a JSV of its own, or since.
func (v *view) checksJSV() Settings {
	own := v.sitesJSV()
	settings, err := v.withScript(cluster.ChecksScriptName, checksScript(v.goal.Path, own))
	if err != nil {
		if !v.ServerJSV().Ours() {
			v.notes.add("jobs are not checked when they are submitted, since %v; %s", err, whereToInstallJSV)
		}
		return nil
	}
	present, _ := v.Global.Lookup(jsvAllowedMod.Entry)
	widened, wasWidened := v.Record.at(jsvAllowedMod)
	if own != "" {
		settings.set(jsvAllowedMod, v.sitesSwitches())
	} else if !wasWidened || !v.ServerJSV().Ours() || present == widened.After {
		settings.set(jsvAllowedMod, everySwitch)
	}
	return settings
}

// policyJSV is the program itself, unless the site has a JSV of its own.
func (v *view) policyJSV() (settings Settings, err error) {
	isAskedFor, own := v.goal.Policy != nil, v.sitesJSV()
	// Routing to a queue or a project that is not there would fail every job.
	if isAskedFor {
		if mismatches := v.goal.Policy.For(v.site).Mismatches(v.Cluster.State); mismatches != nil {
			return nil, errors.Join(mismatches...)
		}
	}
	switch link := beside(v.goal.Path, cluster.JSVName); {
	case own != "":
		settings, err = v.withScript(cluster.PolicyScriptName, policyScript(v.goal.Path, own))
		if err != nil && isAskedFor {
			return nil, hint.Errorf(whereToInstallJSV, "the policy cannot be put after the server JSV %s: %w", own, err)
		}
	case isAskedFor:
		settings = v.withoutScripts()
		settings.set(Address{Kind: LinkKind, Object: link}, cluster.ProgramName)
		if v.ServerJSV().Program() != link {
			settings.set(jsvURL, link)
		}
	}
	settings.set(jsvAllowedMod, v.sitesSwitches())
	if !v.ServerJSV().IsPolicyJSV() {
		settings.caution("with the policy, qalter can change only what jsv_allowed_mod lists (%s); "+
			"adding l_hard or q_hard there lets users get around it", v.sitesSwitches())
	}
	return settings, nil
}
