package setup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/text"
)

// NoUsageDir is the UsageDir of a site that wants no shared folder.
const NoUsageDir = "none"

// folderTimeout is how long the folder's file server may take to answer.
const folderTimeout = 5 * time.Second

// planUsageDir puts the shared folder for usage records in the site, and creates it. A folder
// that was not asked for in this run never makes setup fail.
func (u *run) planUsageDir(p *plan) error {
	asked := u.UsageDir != ""
	switch {
	case u.LeavesUsageDir:
		return nil
	case !u.mayWrite && asked && !u.hasUsageDir():
		return hint.Errorf("run this as root or as Grid Engine's admin user", "--usage-dir is kept in %s, which cannot be written", site.Path(u.commonDir))
	case u.UsageDir == NoUsageDir:
		u.site.UsageDir, u.site.NoUsageDir = "", true
	case asked:
		u.site.UsageDir, u.site.NoUsageDir = u.UsageDir, false
	case u.site.UsageDir == "" && !u.site.NoUsageDir && u.mayWrite:
		u.site.UsageDir = string(usage.DefaultFolder(u.commonDir))
	}
	dir, old := u.site.UsageDir, u.stored.UsageDir
	if old != "" && dir == "" {
		p.steps = append(p.steps, step{say: "stop collecting usage records; those in " + old + " stay"})
	}
	if dir == "" {
		return nil
	}
	err := usage.Folder(dir).Check(folderTimeout)
	missing := errors.Is(err, fs.ErrNotExist)
	if missing {
		err = mayCreate(dir)
	} else if err == nil && asked && isOpenToAll(dir) {
		return hint.Errorf("name a folder of its own, or: chmod o-w "+text.Quote(dir), "every user can write to %s, and so could change the usage records", dir)
	}
	switch say := "collect the hosts' usage records in " + dir; {
	case err != nil && asked:
		return hint.Errorf("name a directory on a file system that the execution and submit hosts share", "cannot collect usage records in %s: %w", dir, err)
	case err != nil:
		p.note("the folder for usage records cannot be used from this host: %v", err)
		return nil
	case missing:
		p.changeUnrecorded(say, Change{Address{Kind: folderKind, Object: dir}, "", exists})
	case dir != old:
		p.steps = append(p.steps, step{say: say})
	}
	if old != "" && dir != old {
		p.caution("the hosts copy only what their logs still have; to keep older records, first copy what is in %s there", old)
	}
	return nil
}

// hasUsageDir reports whether the site file already says what was asked for.
func (u *run) hasUsageDir() bool {
	return u.UsageDir == u.stored.UsageDir || u.UsageDir == NoUsageDir && u.stored.NoUsageDir
}

func isOpenToAll(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o002 != 0
}

// mayCreate wants the parent to exist, since a missing one may be a file system that is not mounted.
func mayCreate(dir string) error {
	if _, err := os.Stat(filepath.Dir(dir)); err != nil {
		return err
	} else if !mayWrite(filepath.Dir(dir)) {
		return errors.New("it cannot be created, since " + filepath.Dir(dir) + " cannot be written")
	}
	return nil
}

// createUsageDir gives the folder to Grid Engine's admin user if it can. The hosts write as its
// owner, and a file server may not trust their root.
func createUsageDir(dir, commonDir string) error {
	err := file.AsOwnerOf(filepath.Dir(dir), func() error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		return os.Chmod(dir, 0o755)
	})
	if uid, gid, ownerError := file.Owner(commonDir); err == nil && ownerError == nil {
		_ = os.Lchown(dir, uid, gid)
	}
	return err
}

// planUsageDir keeps records, which are the site's own. It removes only a folder that setup
// chose and that never got one.
func (u removal) planUsageDir(p *plan) {
	folder := usage.Folder(u.stored.UsageDir)
	if folder == "" || !u.All {
		return
	}
	switch err := folder.Check(folderTimeout); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil || folder != usage.DefaultFolder(u.commonDir) || folder.HasRecords():
		p.note("the usage records in %s are kept; gpusensor usage %[1]s sums them", folder)
	default:
		removal := Change{Address{Kind: folderKind, Object: string(folder)}, exists, ""}
		p.changeUnrecorded("remove "+string(folder)+", which has no usage records", removal)
	}
}
