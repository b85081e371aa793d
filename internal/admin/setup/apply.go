package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/site"
	"gpusensor/internal/hint"
	"gpusensor/internal/sys/file"
	"gpusensor/qconf"
)

// makeChanges makes those of one step, which are all of one kind. qconf replaces whole objects,
// so each is read just before, and what others have changed in it since the plan was made stays.
func (r Runner) makeChanges(ctx context.Context, changes []Change) error {
	switch first := changes[0]; first.Kind {
	case complexKind:
		return r.changeComplexes(ctx, changes)
	case hostKind:
		return r.changeHosts(ctx, changes)
	case configurationKind:
		return r.changeConfigurations(ctx, changes)
	case noticeKind:
		return r.Cluster.RewriteGlobal(ctx)
	case queueKind:
		return r.changeQueue(ctx, changes)
	case environmentKind:
		environment, err := r.readObject(ctx, "-sp", "pe_name", first.Object)
		if err != nil {
			return err
		}
		return r.Cluster.Load(ctx, "-Mp", "environment", patch(environment, changes).String())
	case quotaKind:
		if first.After == "" {
			return r.qconf(ctx, "-drqs", first.Object)
		}
		return r.Cluster.Load(ctx, "-Arqs", "quota", first.After)
	case linkKind:
		return os.Symlink(first.After, first.Object)
	case folderKind:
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

func (r Runner) changeComplexes(ctx context.Context, changes []Change) error {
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
		if at := slices.IndexFunc(list.Rows, func(other qconf.Complex) bool { return other.Name == row.Name }); at >= 0 {
			list.Rows[at] = row
		} else {
			list.Rows = append(list.Rows, row)
		}
	}
	return r.Cluster.Load(ctx, "-Mc", "complexes", list.String())
}

// changeHosts takes changes that are the same for each host, and that all set or all remove.
func (r Runner) changeHosts(ctx context.Context, changes []Change) error {
	hosts, option := byObject(changes), "-mattr"
	if changes[0].After == "" {
		option = "-dattr"
	}
	args := []string{option, "exechost", complexValues, itemsOf(hosts[0])}
	for _, ofHost := range hosts {
		args = append(args, ofHost[0].Object)
	}
	return r.qconf(ctx, args...)
}

// itemsOf lists one host's changes as qconf takes them.
func itemsOf(changes []Change) string {
	items := make([]string, len(changes))
	for i, c := range changes {
		items[i] = strings.TrimSuffix(c.Entry+"="+c.After, "=")
	}
	return strings.Join(items, ",")
}

func (r Runner) changeConfigurations(ctx context.Context, changes []Change) error {
	present, err := r.Cluster.Configurations(ctx)
	if err != nil {
		return err
	}
	present.Local[global] = present.Global
	for _, ofHost := range byObject(changes) {
		host := ofHost[0].Object
		own, hasOwn := present.Local[host]
		own = patch(own, ofHost)
		switch whole, isWhole := ofWhole(ofHost); {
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
func (r Runner) changeQueue(ctx context.Context, changes []Change) error {
	name := changes[0].Object
	from, option := name, "-Mq"
	if whole, isWhole := ofWhole(changes); isWhole && whole.After == "" {
		return r.qconf(ctx, "-dq", name)
	} else if isWhole {
		from, option = strings.TrimPrefix(whole.After, copyOf), "-Aq"
	}
	queue, err := r.readObject(ctx, "-sq", "qname", from)
	if err != nil {
		return err
	}
	return r.Cluster.Load(ctx, option, "queue", patch(queue, changes).With("qname", name).String())
}

// changeFiles writes and removes those in the common directory.
func (r Runner) changeFiles(changes []Change) error {
	for _, c := range changes {
		err := file.AsOwnerOf(r.commonDir(), func() error {
			if c.After == "" {
				return file.Remove(c.Object)
			}
			return file.WriteState(c.Object, json.RawMessage(c.After))
		})
		if err != nil {
			return hint.With(err, "run this as root or as Grid Engine's admin user, on a host that can write there")
		}
	}
	return nil
}

// asValue returns the value of a file that holds the state.
func asValue[State site.Site | record | storedIntent](state State) string {
	content, _ := json.Marshal(state)
	return string(content)
}
