package setup

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

// needsSiteFile reports whether hooks on a host without the site file would go wrong.
func (u *run) needsSiteFile() bool {
	return u.before.Digest != "" && u.before.HooksNeedFile(u.Consumable) || u.site.HooksNeedFile(u.Consumable)
}

func mayWrite(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	return err == nil || os.Geteuid() == 0 && errors.Is(err, unix.EACCES) // root can write as the owner
}

// planSiteFile stores the site. A manager who may not write it can still set up a site whose
// hooks can do without.
func (u *run) planSiteFile(p *plan) {
	if u.site.Sum() == u.stored.Digest {
		return
	}
	if !u.needsSiteFile() && !u.mayWrite {
		p.note("%s is not written; for that, run setup as root or as Grid Engine's admin user", site.Path(u.commonDir))
		return
	}
	path := site.Path(u.commonDir)
	p.changeUnrecorded("write how cards are counted to "+path, Change{Address{Kind: siteKind, Object: path}, u.siteValue(), asValue(u.site)})
	// This goes first, so that a manager who may not write it has changed nothing.
	p.steps = append([]step{*p.last()}, p.steps[:len(p.steps)-1]...)
	for _, name := range u.site.Ignored {
		if row, found := u.State.Complexes.Find(name); found && !slices.Contains(u.stored.Ignored, name) && u.survey.UseOf(row).InUse() {
			p.steps[0].cautions = append(p.steps[0].cautions, name+" is ignored: where the hooks run, a job that requests only that gets no card")
		}
	}
}

// lacksSiteFile reports whether the host's sensor shows that it does not have the site file as it is to be.
func (u *run) lacksSiteFile(o site.Offer) bool {
	return u.needsSiteFile() && o.Reporting && o.Digest != u.site.Sum()
}

// awaitSiteFile waits for the hosts whose hooks go by the site file to show that they have it.
func (r Runner) awaitSiteFile(ctx context.Context, u *run) (waited bool, err error) {
	awaited := func(o site.Offer) bool {
		return u.lacksSiteFile(o) && (slices.Contains(u.hooked, o.Host) || u.isHooked(o.Host))
	}
	pending := u.offers.Where(awaited).Hosts()
	if pending == nil {
		return false, nil
	}
	u.lackFile, err = r.await(ctx, "the site file to reach", u.waitLimit(), pending, u.hostsWhere(awaited))
	return true, err
}

// copySiteFile is the failure for hosts that do not share the cell's common directory.
func (u *run) copySiteFile(hosts []string) error {
	return hint.Errorf("copy "+site.Path(u.commonDir)+" to the same place on "+strings.Join(hosts, ", ")+", then run setup again",
		"the site file has not reached %s, so no hook was installed there: the cell's common directory is not shared, the gpusensor there is older, or its execd has just stopped", text.Some(hosts))
}

// siteValue returns that of the site file as it is.
func (s state) siteValue() string {
	if s.stored.Digest == "" {
		return ""
	}
	return asValue(s.stored)
}
