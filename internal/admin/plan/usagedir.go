package plan

import (
	"cmp"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/text"
)

// NoUsageDir is the UsageDir of a site that wants no shared folder.
const NoUsageDir = "none"

// UsageDirIn returns the shared folder for usage records that the goal leads to, or "" for none.
func (g Goal) UsageDirIn(s State) string {
	switch {
	case g.UsageDir == NoUsageDir:
		return ""
	case g.UsageDir == "" && s.Stored.UsageDir == "" && !s.Stored.NoUsageDir && s.MayWrite:
		return string(usage.DefaultFolder(s.CommonDir))
	}
	return cmp.Or(g.UsageDir, s.Stored.UsageDir)
}

// usageDir returns the site's UsageDir and NoUsageDir. A folder that was not asked for in this run
// never makes setup fail.
func (v *view) usageDir() (dir string, isTurnedOff bool, err error) {
	folder, asked := v.UsageFolder, v.goal.UsageDir
	if folder == nil {
		return v.site.UsageDir, v.site.NoUsageDir, nil
	}
	dir = v.goal.UsageDirIn(v.State)
	isTurnedOff = asked == NoUsageDir || asked == "" && v.Stored.NoUsageDir
	switch {
	case asked == "":
	case !v.MayWrite && (dir != v.Stored.UsageDir || isTurnedOff != v.Stored.NoUsageDir):
		err = hint.Errorf("run this as root or as Grid Engine's admin user",
			"--usage-dir is kept in %s, which cannot be written", site.Path(v.CommonDir))
	case folder.OpenToAll:
		err = hint.Errorf("name a folder of its own, or: chmod o-w "+text.Quote(dir),
			"every user can write to %s, and so could change the usage records", dir)
	case folder.Err != nil:
		err = hint.Errorf("name a directory on a file system that the execution and submit hosts share",
			"cannot collect usage records in %s: %w", dir, folder.Err)
	}
	return dir, isTurnedOff, err
}

func (v *view) usageFolderSettings() (settings Settings) {
	switch folder := v.UsageFolder; {
	case folder == nil:
	case folder.Err != nil:
		v.notes.add("the folder for usage records cannot be used from this host: %v", folder.Err)
	case folder.Missing:
		settings.set(Address{Kind: FolderKind, Object: v.site.UsageDir}, exists)
		settings[0].cautions = v.cautionsOfMovedUsage()
	}
	return settings
}

// usageAnnouncements tell of a change for which no folder is made.
func (v *view) usageAnnouncements() []Step {
	switch dir, old := v.site.UsageDir, v.Stored.UsageDir; {
	case dir == old || v.UsageFolder == nil || v.UsageFolder.Missing || v.UsageFolder.Err != nil:
		return nil
	case dir == "":
		return []Step{{Summary: "stop collecting usage records; those in " + old + " stay"}}
	default:
		return []Step{{Summary: collectsUsageIn(dir), Cautions: v.cautionsOfMovedUsage()}}
	}
}

func collectsUsageIn(dir string) string { return "collect the hosts' usage records in " + dir }

func (v *view) cautionsOfMovedUsage() []string {
	if old := v.Stored.UsageDir; old != "" && old != v.site.UsageDir {
		return []string{"the hosts copy only what their logs still have; " +
			"to keep older records, first copy what is in " + old + " there"}
	}
	return nil
}
