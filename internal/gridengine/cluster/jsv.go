package cluster

import (
	"os"
	"path/filepath"
	"strings"
)

// The scripts in the cell's common directory that setup makes the server JSV. The name tells whether
// the policy is enforced, so that this is known even where the file is lost.
const (
	ChecksScriptName = "gpusensor.jsv"
	PolicyScriptName = "gpusensor.policy.jsv"
)

// SitesJSVLine starts the line of those scripts that has the jsv_url which the site had.
const SitesJSVLine = "# The site's own jsv_url: "

// IsPolicyJSV reports whether a jsv_url enforces the policy.
func (c Command) IsPolicyJSV() bool {
	name := filepath.Base(c.Program())
	return name == JSVName || name == PolicyScriptName
}

// IsChecksJSV reports whether a jsv_url is this program without the policy.
func (c Command) IsChecksJSV() bool { return filepath.Base(c.Program()) == ChecksScriptName }

// ChainsJSV reports whether a jsv_url is one of the scripts, and runs a JSV of the site's too.
func (c Command) ChainsJSV() bool {
	if !c.Ours() || filepath.Ext(c.Program()) != ".jsv" {
		return false
	}
	script, _ := os.ReadFile(c.Program())
	return SitesJSVIn(string(script)) != ""
}

// SitesJSVIn returns the site's own jsv_url that one of the scripts runs, or "".
func SitesJSVIn(script string) Command {
	_, rest, _ := strings.Cut(script, "\n"+SitesJSVLine)
	url, _, _ := strings.Cut(rest, "\n")
	return Command(url)
}
