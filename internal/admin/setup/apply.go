package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
	"gpusensor/internal/sys/list"
	"gpusensor/qconf"
)

// makeChanges makes those of one step, which are all of one kind. qconf replaces whole objects,
// so each is read just before, and what others have changed in it since the plan was made stays.
func (r Runner) makeChanges(ctx context.Context, changes []plan.Change) error {
	switch first := changes[0]; first.Kind {
	case plan.ComplexKind:
		return r.changeComplexes(ctx, changes)
	case plan.HostKind:
		return r.changeHosts(ctx, changes)
	case plan.ConfigurationKind:
		return r.changeConfigurations(ctx, changes)
	case plan.NoticeKind:
		_, err := r.Cluster.RewriteGlobal(ctx)
		return err
	case plan.QueueKind:
		return r.changeQueue(ctx, changes)
	case plan.EnvironmentKind:
		if first.Entry == "" {
			return r.addOrRemoveEnvironments(ctx, changes)
		}
		environment, err := r.readObject(ctx, "-sp", "pe_name", first.Object)
		if err != nil {
			return err
		}
		return r.Cluster.Load(ctx, "-Mp", "environment", plan.Patch(environment, changes).String())
	case plan.SchedulerKind:
		scheduler, err := r.Cluster.SchedulerConfiguration(ctx)
		if err != nil {
			return err
		}
		return r.Cluster.Load(ctx, "-Msconf", "scheduler", plan.Patch(scheduler, changes).String())
	case plan.QuotaKind:
		if first.After == "" {
			return r.qconf(ctx, "-drqs", first.Object)
		} else if first.Before != "" {
			return r.Cluster.LoadOnly(ctx, "-Mrqs", "quota", first.After, first.Object)
		}
		return r.Cluster.Load(ctx, "-Arqs", "quota", first.After)
	case plan.JobKind:
		return r.reader().Qstat().SetTickets(ctx, 0, list.Map(changes, func(c plan.Change) int {
			number, _ := strconv.Atoi(c.Object)
			return number
		}))
	case plan.TimerKind:
		return r.changeTimer(ctx, first)
	case plan.LinkKind:
		if first.After == "" {
			return os.Remove(first.Object)
		}
		return os.Symlink(first.After, first.Object)
	case plan.FolderKind, plan.TendedKind:
		if first.After == "" {
			return file.AsOwnerOf(first.Object, func() error { return os.RemoveAll(first.Object) })
		}
		return createUsageDir(first.Object, r.commonDir())
	default:
		return r.changeFiles(changes)
	}
}

func (r Runner) qconf(ctx context.Context, args ...string) error {
	_, err := r.Cluster.Run(ctx, args...)
	return err
}

func (r Runner) readObject(ctx context.Context, option, firstEntry, name string) (cluster.Object, error) {
	objects, err := r.Cluster.Objects(ctx, option, firstEntry, []string{name})
	if err != nil || len(objects) != 1 {
		return nil, errors.Join(err, fmt.Errorf("cannot read the output of qconf %s %s", option, name))
	}
	return objects[0], nil
}

func (r Runner) changeComplexes(ctx context.Context, changes []plan.Change) error {
	var removed []string
	for _, c := range changes {
		if c.After == "" {
			removed = append(removed, c.Object)
		}
	}
	if err := r.awaitUnreported(ctx, removed); err != nil {
		return err
	}
	list, err := r.Cluster.Complexes(ctx)
	if err != nil {
		return err
	}
	definitions := qconf.ComplexList{ExtraColumns: list.ExtraColumns}.String()
	for _, c := range changes {
		definitions += c.After + "\n"
	}
	wanted, err := qconf.ParseComplexes(definitions)
	if err != nil {
		return err
	}
	list.Rows = slices.DeleteFunc(list.Rows, func(row qconf.Complex) bool { return slices.Contains(removed, row.Name) })
	for _, row := range wanted.Rows {
		hasSameName := func(other qconf.Complex) bool { return other.Name == row.Name }
		if at := slices.IndexFunc(list.Rows, hasSameName); at >= 0 {
			list.Rows[at] = row
		} else {
			list.Rows = append(list.Rows, row)
		}
	}
	return r.Cluster.Load(ctx, "-Mc", "complexes", list.String())
}

// changeHosts takes changes that are the same for each host, and that all set or all remove.
func (r Runner) changeHosts(ctx context.Context, changes []plan.Change) error {
	hosts, option := plan.ByObject(changes), "-mattr"
	if changes[0].After == "" {
		option = "-dattr"
	}
	args := []string{option, "exechost", "complex_values", plan.ItemsOf(hosts[0])}
	for _, ofHost := range hosts {
		args = append(args, ofHost[0].Object)
	}
	return r.qconf(ctx, args...)
}

func (r Runner) changeConfigurations(ctx context.Context, changes []plan.Change) error {
	present, err := r.Cluster.Configurations(ctx)
	if err != nil {
		return err
	}
	present.Local[plan.Global] = present.Global
	for _, ofHost := range plan.ByObject(changes) {
		host := ofHost[0].Object
		own, hasOwn := present.Local[host]
		own = plan.Patch(own, ofHost)
		switch whole, isWhole := plan.OfWhole(ofHost); {
		case isWhole && whole.After == "" && len(own) == 0:
			err = r.qconf(ctx, "-dconf", host)
		case hasOwn:
			err = r.Cluster.Load(ctx, "-Mconf", host, own.String())
		default:
			err = r.Cluster.Load(ctx, "-Aconf", host, own.String())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// changeQueue takes the changes of one queue.
func (r Runner) changeQueue(ctx context.Context, changes []plan.Change) error {
	name := changes[0].Object
	from, option := name, "-Mq"
	if whole, isWhole := plan.OfWhole(changes); isWhole && whole.After == "" {
		return r.qconf(ctx, "-dq", name)
	} else if isWhole {
		from, option = strings.TrimPrefix(whole.After, plan.CopyOf), "-Aq"
	}
	queue, err := r.readObject(ctx, "-sq", "qname", from)
	if err != nil {
		return err
	}
	return r.Cluster.Load(ctx, option, "queue", plan.Patch(queue, changes).With("qname", name).String())
}

// changeFiles writes and removes those in the common directory.
func (r Runner) changeFiles(changes []plan.Change) error {
	for _, c := range changes {
		err := file.AsOwnerOf(r.commonDir(), func() error {
			if c.After == "" {
				return file.Remove(c.Object)
			}
			if c.Kind == plan.ScriptKind {
				return renameio.WriteFile(c.Object, []byte(c.After), 0o755,
					renameio.WithTempDir(r.commonDir()), renameio.WithStaticPermissions(0o755))
			}
			return file.WriteState(c.Object, json.RawMessage(c.After))
		})
		if err != nil {
			return hint.With(err, "run this as root or as Grid Engine's admin user, on a host that can write there")
		}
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
