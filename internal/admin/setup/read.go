package setup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/model"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/gridengine/tended"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/usage"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// folderTimeout is how long the file server of the folder for usage records may take to answer.
const folderTimeout = 5 * time.Second

// read returns what every plan needs. It takes the configuration's consumable.
func (r Runner) read(ctx context.Context, consumable string) (s plan.State, err error) {
	r.progress("reading the cluster")
	s.Tickets, _ = tended.In(r.commonDir()).Tickets().Load() // without them, jobs only keep their places
	parts := model.Parts{Configuration: true, Jobs: true, Tickets: len(s.Tickets) > 0}
	if s.Cluster, err = r.reader().Read(ctx, site.Site{}, parts); err != nil {
		return s, err
	}
	s.MayWrite, s.CommonMount = mayWrite(r.commonDir()), MountOf(r.Cluster.Env)
	s.Files, err = plan.LoadFiles(r.commonDir(), consumable, s.State)
	if s.Site = s.Stored.WithComplexes(s.Complexes); err == nil {
		s.Members, err = MembersOf(ctx, r.Cluster, s.RememberedGroups())
	}
	if err == nil && s.HasCopies() {
		err = r.readForCopies(ctx, &s)
	}
	return s, err
}

// MembersOf returns the execution hosts of each host group. A group that is gone has none.
func MembersOf(ctx context.Context, client cluster.Client, groups []string) (map[string][]string, error) {
	if groups == nil {
		return nil, nil
	}
	existing, err := client.Names(ctx, "-shgrpl")
	if err != nil {
		return nil, err
	}
	members, resolver := map[string][]string{}, client.Resolver(ctx)
	for _, group := range list.Where(groups, func(group string) bool { return slices.Contains(existing, group) }) {
		if members[group], err = resolver.Resolve(group); err != nil && !errors.Is(err, cluster.ErrNoHost) {
			return nil, err
		}
	}
	return members, nil
}

// readForCopies adds the parts that it takes to change copies of queues.
func (r Runner) readForCopies(ctx context.Context, s *plan.State) error {
	more, err := r.reader().Read(ctx, s.Stored, model.Parts{Supplies: true, Reservations: true})
	s.Supplies, s.Reservations = more.Supplies, more.Reservations
	return err
}

// readForSetup also completes the goal's options.
func (r Runner) readForSetup(ctx context.Context, goal *plan.Goal) (plan.State, error) {
	s, err := r.read(ctx, goal.Consumable)
	if err = cmp.Or(err, s.IntentError); err == nil && goal.ChangesCopies() && !s.HasCopies() {
		err = r.readForCopies(ctx, &s)
	}
	if err != nil {
		return s, err
	}
	goal.Options = s.Recalled(goal.Options)
	if err := plan.CheckPath(goal.Path); err != nil {
		return s, hint.Errorf("give another with --path", "Grid Engine cannot be given %q: the path %v", goal.Path, err)
	}
	if _, err := os.Stat(goal.Path); err != nil && goal.Policy != nil {
		return s, hint.Errorf("install it on qmaster's host, and run setup --policy there", "the JSV is missing: %w", err)
	}
	if s.MissingLinks = MissingLinks(goal.Path); s.MayWrite {
		s.Timer = TimerOf(r.Cluster.Env, goal.Path)
	}
	if s.Timer != nil && !s.SharesWithQmaster { // tend would write the files for this host alone
		s.Timer.Units = ""
	}
	s.UsageFolder = checkFolder(goal.UsageDirIn(s))
	return s, nil
}

func (r Runner) readForRemoval(ctx context.Context, removal plan.Removal) (plan.State, error) {
	s, err := r.read(ctx, removal.Consumable)
	if s.Timer = TimerOf(r.Cluster.Env, "/"); err != nil || !removal.All { // the program need not be there any more
		return s, err
	}
	requests, _ := os.ReadFile(filepath.Join(s.CommonDir, "sge_request"))
	s.DefaultRequests, s.UsageFolder = string(requests), checkFolderForRecords(s.Stored.UsageDir)
	return s, nil
}

// MissingLinks returns those that this host lacks beside the program; nil if it lacks that too.
func MissingLinks(program string) []string {
	if !file.Exists(program) {
		return nil
	}
	return slices.DeleteFunc(plan.Links(program), file.Exists)
}

// checkFolder takes a folder for usage records, or "" for none.
func checkFolder(dir string) *plan.Folder {
	if dir == "" {
		return &plan.Folder{}
	}
	switch err := usage.Folder(dir).Check(folderTimeout); {
	case errors.Is(err, fs.ErrNotExist):
		return &plan.Folder{Missing: true, Err: mayCreate(dir)}
	case err != nil:
		return &plan.Folder{Err: err}
	}
	info, err := os.Stat(dir)
	return &plan.Folder{OpenToAll: err == nil && info.Mode()&0o002 != 0}
}

// checkFolderForRecords is checkFolder that also looks for records.
func checkFolderForRecords(dir string) *plan.Folder {
	folder := checkFolder(dir)
	folder.HasRecords = dir != "" && !folder.Missing && (folder.Err != nil || usage.Folder(dir).HasRecords())
	return folder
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

func mayWrite(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	return err == nil || os.Geteuid() == 0 && errors.Is(err, unix.EACCES) // root can write as the owner
}

// MountOf takes a common directory on a local disk to be this host's own, unless qmaster runs here.
func MountOf(env cell.Env) plan.CommonMount {
	var mount unix.Statfs_t
	if unix.Statfs(env.CommonDir(), &mount) != nil {
		return plan.CommonMount{}
	}
	const zfs = 0x2fc12fc1
	isLocal := slices.Contains([]int64{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs,
	}, mount.Type)
	return plan.CommonMount{
		SharesWithQmaster: !isLocal || isThisHost(env.Qmaster()),
		RunsNoScripts:     mount.Flags&unix.ST_NOEXEC != 0,
	}
}

// isThisHost also knows a host by the name of another of its interfaces.
func isThisHost(name string) bool {
	if own, _ := os.Hostname(); cluster.SameHost(own, name) {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), folderTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, name)
	interfaces, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(interfaces, func(own net.Addr) bool {
		address, _, _ := strings.Cut(own.String(), "/")
		return slices.Contains(addresses, address)
	})
}

// Resolve replaces the names and @groups of hosts in the goals by execution hosts.
func Resolve(ctx context.Context, client cluster.Client, goals []plan.Goal) (_ []plan.Goal, err error) {
	goals, resolver := slices.Clone(goals), client.Resolver(ctx)
	for i := range goals {
		goal := &goals[i]
		for _, hosts := range []*[]string{&goal.Hosts, &goal.ModelHosts} {
			if *hosts == nil {
				continue
			}
			if *hosts, err = resolver.Resolve(*hosts...); err != nil {
				return nil, err
			}
		}
		if goal.Shares, err = resolveShares(resolver, *goal); err != nil {
			return nil, err
		}
	}
	return goals, nil
}

// resolveShares gives each host the cards of its own entry, or else those of all its groups.
func resolveShares(resolver cluster.Resolver, goal plan.Goal) (map[string][]int, error) {
	resolved, own := map[string][]int{}, map[string][]int{}
	for name, cards := range goal.Shares {
		hosts, err := resolver.Resolve(name)
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			if goal.Hosts != nil && !slices.Contains(goal.Hosts, host) {
				return nil, hint.Errorf("add it to --hosts", "--share names %s, which is not among the hosts to set up",
					host)
			}
			if strings.HasPrefix(name, "@") {
				resolved[host] = text.Distinct(resolved[host], cards)
			} else {
				own[host] = text.Distinct(own[host], cards)
			}
		}
	}
	maps.Copy(resolved, own)
	return resolved, nil
}
