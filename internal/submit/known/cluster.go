// Package known has the cluster as the JSV knows it: what is configured, with no job on it.
package known

import (
	"gpusensor/internal/gridengine/attribute"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/qconf"
)

// Bare returns a cluster without hosts, which has only the complexes that the site file tells of.
func Bare(s site.Site) *model.Cluster {
	var state cluster.State
	define := func(name, shortcut, kind string, per site.Per) {
		consumable := map[site.Per]string{site.PerSlot: "YES", site.PerJob: "JOB", site.PerHost: "HOST"}[per]
		state.Complexes.Rows = append(state.Complexes.Rows,
			qconf.Complex{Name: name, Shortcut: shortcut, Type: kind, Consumable: consumable})
	}
	for _, count := range s.Counts {
		if count.Share {
			define(count.Name, count.Shortcut, "MEMORY", count.Per)
		} else {
			define(count.Name, count.Shortcut, "DOUBLE", count.Per)
		}
	}
	for _, row := range attribute.OfHost {
		define(row.Name, row.Name, row.Type, "")
	}
	c := model.Idle(state, s, nil)
	c.Site = s // which has the true definitions
	return c
}
