package loadsensor

import (
	"fmt"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
)

// siteFile follows the site file. If that is damaged or removed, the last good one stays in force.
type siteFile struct {
	commonDir string
	// host, unless empty, is the only one whose part of the site is kept.
	host  string
	stamp file.Stamp
	// lastGood is nil until a file has been read.
	lastGood *site.Site
	err      error
}

func (f *siteFile) reload() {
	stamp := file.StampOf(site.Path(f.commonDir))
	if stamp == f.stamp && f.err == nil {
		return
	}
	f.stamp = stamp
	loaded, err := site.Load(f.commonDir, site.DefaultCount)
	switch f.err = err; {
	case loaded.Digest != "":
		if f.host != "" {
			loaded = loaded.OnlyFor(f.host)
		}
		f.lastGood = &loaded
	case err == nil && f.lastGood != nil:
		f.err = hint.With(fmt.Errorf("%s is gone", site.Path(f.commonDir)), "run gpusensor setup")
	}
}

// site returns the site that is in force, given the configuration's consumable.
func (f *siteFile) site(consumable string) site.Site {
	if f.lastGood == nil {
		return site.New(consumable)
	}
	return f.lastGood.WithConsumable(consumable)
}
