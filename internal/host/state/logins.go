package state

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/host/confine"
	"gpusensor/internal/host/grant"
	"gpusensor/internal/sys/file"
)

// loginsDir has a note for each user who is logged in. It exists once a login has been confined.
const loginsDir = "logins"

// loginSuffix follows the user's name where a job's cgroup has the job's id.
const loginSuffix = "@login"

// logins is the note of one user's logins.
type logins struct {
	// Groups has one for each cgroup that sshd has put a login in, and that of the user's own systemd.
	Groups []confine.Group `json:"groups"`
	// Nodes are what they may open, and Applied says that all of them obey that.
	Nodes   []confine.DeviceNode `json:"nodes"`
	Applied bool                 `json:"applied"`
}

func (l *logins) add(groups ...confine.Group) {
	for _, own := range groups {
		for _, group := range []confine.Group{own, own.UserManager()} {
			if group != "" && !slices.Contains(l.Groups, group) {
				l.Groups = append(l.Groups, group)
			}
		}
	}
}

func (h Host) loginsFile(user string) string { return filepath.Join(h.RunDir, loginsDir, user) }

func (h Host) loginCgroupName(user string) string {
	return confine.Name(h.Spool.Host(), user+loginSuffix)
}

func (h Host) saveLogins(user string, noted logins) error {
	_ = os.Mkdir(h.path(loginsDir), 0o755)
	return file.WriteState(h.loginsFile(user), noted)
}

// notedLogins searches for the user's cgroups if the note is damaged.
func (h Host) notedLogins(user string) logins {
	noted, _, err := file.ReadState[logins](h.loginsFile(user))
	if err != nil {
		noted.add(h.searchCgroups()[user+loginSuffix]...)
	}
	return noted
}

// loggedIn returns the users who have a note.
func (h Host) loggedIn() (users []string) {
	entries, _ := os.ReadDir(h.path(loginsDir))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") { // one that is being written
			users = append(users, entry.Name())
		}
	}
	return users
}

// HasLogins reports whether UpdateLogins has anything to look at.
func (h Host) HasLogins() bool { return h.loggedIn() != nil }

// LoginOf returns the user of the confined login that the process belongs to.
func (h Host) LoginOf(pid int, mounts confine.Mounts) (user string, found bool) {
	for _, user := range h.loggedIn() {
		if h.isInLogin(user, mounts.Of(pid)) {
			return user, true
		}
	}
	return "", false
}

func (h Host) isInLogin(user string, groups []confine.Group) bool {
	for _, noted := range h.notedLogins(user).Groups {
		for _, group := range groups {
			below, isInside := strings.CutPrefix(string(group)+"/", string(noted))
			if isInside && below[0] == '/' && !confine.Group(below).InJobCgroup() {
				return true
			}
		}
	}
	return false
}

// LoginGrant returns what the user's jobs hold together.
func LoginGrant(user string, grants []grant.Grant) grant.Grant {
	all := grant.Grant{Owner: user}
	for _, g := range grants {
		for _, unit := range g.Units {
			if g.Owner == user && !unit.Among(all.Units) {
				all.Units, all.ByUUID = append(all.Units, unit), all.ByUUID || g.ByUUID
			}
		}
	}
	slices.SortStableFunc(all.Units, func(a, b grant.Unit) int { return cmp.Compare(a.Card, b.Card) })
	return all
}

// ConfineLogin keeps the process, and what it starts from now on, to the GPUs of the user's jobs.
// The caller holds the lock.
func (h Host) ConfineLogin(user string, pid int) error {
	parents, err := confine.Parents(pid)
	for _, parent := range parents {
		failure := h.confineLoginIn(parent.Child(h.loginCgroupName(user)), user, pid)
		if failure == nil {
			h.UpdateLogins() // last, so that a spool which hangs leaves the login confined
			return nil
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (h Host) confineLoginIn(group confine.Group, user string, pid int) error {
	noted := h.notedLogins(user)
	noted.add(group)
	noted.Applied = false // the user's systemd may have been started anew
	if err := h.saveLogins(user, noted); err != nil {
		return err
	}
	_ = os.Mkdir(string(group), 0o755) // Change reports a failure
	group.Claim(string(h.Spool))
	if _, err := group.Change(noted.Nodes, KillTimeout); err != nil {
		return err
	}
	return group.Add(pid)
}

// UpdateLogins gives each login the GPUs that its user's jobs have now, and removes the cgroups
// of those that have ended. What fails is tried again at the next call. The caller holds the lock.
func (h Host) UpdateLogins() {
	users := h.loggedIn()
	if users == nil || os.Geteuid() != 0 {
		return
	}
	grants, _, err := grant.List(h.Spool)
	if err != nil {
		return // nor is any GPU granted then
	}
	for _, user := range users {
		h.updateLoginsOf(user, LoginGrant(user, grants).DeviceNodes())
	}
}

func (h Host) updateLoginsOf(user string, nodes []confine.DeviceNode) {
	before := h.notedLogins(user)
	isDoneWith := func(group confine.Group) bool {
		if strings.HasSuffix(string(group), loginSuffix) {
			_ = os.Remove(string(group)) // which fails unless it is empty
		}
		// A user may sit down at the host after logging in, and leave it again.
		return !group.Exists() || group.HasDesktop() && group.Unrestrict() == nil
	}
	now := logins{Nodes: nodes}
	now.add(slices.DeleteFunc(slices.Clone(before.Groups), isDoneWith)...)
	if len(now.Groups) == 0 {
		_ = os.Remove(h.loginsFile(user))
		return
	}
	isNews := !slices.Equal(before.Nodes, nodes)
	if before.Applied && !isNews && slices.Equal(now.Groups, before.Groups) {
		return
	}
	_ = h.saveLogins(user, now) // in case this process is killed half way
	var failure error
	for _, group := range slices.DeleteFunc(slices.Clone(now.Groups), confine.Group.HasDesktop) {
		killed, err := group.Change(nodes, KillTimeout)
		if failure = errors.Join(failure, err); killed != nil && (isNews || err == nil) {
			h.Logf("the processes %v of a login of %s are ended, since they have a GPU open that no job of that user holds",
				killed, user)
		}
	}
	if failure != nil && isNews {
		h.Logf("the logins of %s are not yet held to the GPUs of that user's jobs: %v", user, failure)
	}
	now.Applied = failure == nil
	_ = h.saveLogins(user, now)
}
