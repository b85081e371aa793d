package plan

import (
	"regexp"
	"strings"
)

var reportingParams = Address{ConfigurationKind, Global, "reporting_params"}

// usagePattern lets qacct have the figures that the epilog adds to a job's usage.
const usagePattern = "gpusensor:gpu_seconds|gpu_joules"

var usagePatterns = regexp.MustCompile(`(?i)\busage_patterns=`)

// qacctSettings add it to the site's own, on the flavour that has such patterns.
func (v *view) qacctSettings() (settings Settings) {
	present := v.Global.Get(reportingParams.Entry)
	isForAllHosts := v.goal.enforces() && v.goal.Hosts == nil
	if !v.Flavour.HasUsagePatterns() || !isForAllHosts || strings.Contains(present, usagePattern) ||
		v.wasSetOnce(reportingParams) {
		return nil
	}
	wanted := strings.TrimSpace(present + " usage_patterns=" + usagePattern)
	if at := usagePatterns.FindStringIndex(present); at != nil {
		wanted = present[:at[1]] + usagePattern + ";" + present[at[1]:]
	}
	settings.set(reportingParams, wanted)
	return settings
}

// withoutUsagePattern takes it out of a value that has been edited since.
func withoutUsagePattern(value string) string {
	value = strings.NewReplacer(usagePattern+";", "", ";"+usagePattern, "").Replace(value)
	return strings.Trim(strings.Replace(value, "usage_patterns="+usagePattern, "", 1), " ,")
}
