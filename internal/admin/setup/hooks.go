package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/hint"
	"gpusensor/internal/text"
)

var queueHooks = []string{"prolog", "epilog"}

const shepherdCmd = "shepherd_cmd"

// hookCommand keeps the user and the flags of a hook that is this program already, and
// never takes the launcher away from one that has it.
func hookCommand(present cluster.Command, path, hook string) cluster.Command {
	if present.Ours() && !present.LacksLauncher() {
		path = launcherOf(path)
	}
	if present.Ours() && present.User() == "" {
		return "root@" + present.At(path)
	} else if present.Ours() {
		return present.At(path)
	}
	return cluster.Command("root@" + path + " " + hook)
}

// addQueueHook makes the hook run for the instances, which are those of one queue. With
// whole, that is all it has, and hosts that join it later get the hook too.
func (p *plan) addQueueHook(queue cluster.Object, instances []cluster.Instance, whole bool, s state, path, hook string) error {
	standard, overrides := cluster.Overrides(queue.Get(hook))
	targets := map[cluster.Command][]string{}
	for _, instance := range instances {
		switch present := instance.Hook(hook, s.Configurations); {
		case present == hookCommand(present, path, hook):
		case present == "" || present.Ours():
			wanted := hookCommand(present, path, hook)
			targets[wanted] = append(targets[wanted], instance.Name())
		case present.Calls(hook) && present.User() != "":
			whole = false
		default:
			return siteHookError(present, instance, path, hook)
		}
	}
	name := queue.Get("qname")
	wanted := hookCommand(cluster.Command(standard), path, hook)
	if whole && overrides == nil && (standard == "" || cluster.Command(standard).Ours()) && len(targets[wanted]) == len(instances) && string(wanted) != standard {
		targets = map[cluster.Command][]string{wanted: {name}}
	}
	for _, command := range slices.Sorted(maps.Keys(targets)) {
		p.run(fmt.Sprintf("set %s to %s for %s", hook, command, text.Some(targets[command])),
			append([]string{"-mattr", "queue", hook, string(command)}, targets[command]...)...)
	}
	return nil
}

func siteHookError(present cluster.Command, instance cluster.Instance, path, hook string) error {
	verb := "replace"
	if instance.Get(hook) == "" {
		verb = "hide"
	}
	return hint.Errorf(fmt.Sprintf("let the site's scripts run as root@ and add these lines, then run setup again\n"+
		"  at the start of the prolog:  %[1]s prolog || exit $?\n"+
		"  at the start of the epilog:  %[1]s epilog", path),
		"gpusensor's %s for %s would %s the site's own: %s", hook, instance.Name(), verb, present)
}

// addShepherd makes the task wrapper run on the hosts.
func (p *plan) addShepherd(e *edit, program string, hosts []string, everywhere bool) error {
	path := filepath.Join(filepath.Dir(program), cluster.ShepherdName)
	if global := cluster.Command(e.Global.Get(shepherdCmd)); everywhere && (global == "" || global.Ours()) {
		e.setGlobal(shepherdCmd, path)
	}
	for _, host := range hosts {
		switch present := cluster.Command(e.Setting(host, shepherdCmd)); {
		case string(present) == path:
		case present == "" || present.Ours():
			e.setLocal(host, shepherdCmd, path)
		case !present.Calls("shepherd"):
			return hint.Errorf(fmt.Sprintf("make the link with ln -s %s %s\n"+
				"and let that script end with this line, in place of sge_shepherd, then run setup again\n  exec %[2]s", cluster.ProgramName, path),
				"the task wrapper would replace the site's own shepherd_cmd on %s: %s", host, present)
		}
	}
	p.addLink(program, path)
	return nil
}

// addLink makes one of the program's other names, if this host has the program but not that.
func (p *plan) addLink(program, link string) {
	if _, err := os.Stat(link); err == nil {
		return
	}
	if _, err := os.Stat(program); err != nil {
		return
	}
	p.steps = append(p.steps, step{
		say: "link " + link + " to " + cluster.ProgramName,
		do:  func(context.Context, cluster.Client) error { return os.Symlink(cluster.ProgramName, link) },
	})
}

// withoutOurs takes this program out of a value that may have overrides for hosts and groups.
func withoutOurs(value string) string {
	standard, overrides := cluster.Overrides(value)
	ours := func(e cluster.Entry) bool { return cluster.Command(e.Value).Ours() }
	if cluster.Command(standard).Ours() {
		standard = ""
	} else if !slices.ContainsFunc(overrides, ours) {
		return value
	}
	// Where the site's own script would show through, an override stays, as NONE.
	covers := standard != "" || slices.ContainsFunc(overrides, func(e cluster.Entry) bool {
		return strings.HasPrefix(e.Name, "@") && e.Value != "" && !ours(e)
	})
	value = cmp.Or(standard, "NONE")
	for _, override := range overrides {
		if !ours(override) {
			value += fmt.Sprintf(",[%s=%s]", override.Name, cmp.Or(override.Value, "NONE"))
		} else if covers {
			value += fmt.Sprintf(",[%s=NONE]", override.Name)
		}
	}
	return value
}

// editHooks changes some entries of queues or parallel environments, which option replaces.
// say takes the entries and the object's name, which is its first entry.
func (p *plan) editHooks(objects []cluster.Object, option string, entries []string, change func(string) string, say string) {
	for _, object := range objects {
		var changed []string
		for _, entry := range entries {
			if value := object.Get(entry); change(value) != value {
				object, changed = object.With(entry, change(value)), append(changed, entry)
			}
		}
		if changed != nil {
			p.load(fmt.Sprintf(say, strings.Join(changed, " and "), object[0].Value), option, "object", object.String())
		}
	}
}

// removeCommands takes the program out of the entries of the configurations that name a command.
func removeCommands(e *edit) {
	for _, name := range append([]string{shepherdCmd, jsvURL}, queueHooks...) {
		if cluster.Command(e.Global.Get(name)).Ours() {
			e.setGlobal(name, "")
		}
		for host, local := range e.before.Local {
			if cluster.Command(local.Get(name)).Ours() && e.Global.Get(name) == "" {
				e.inherit(host, name)
			} else if cluster.Command(local.Get(name)).Ours() {
				e.setLocal(host, name, "")
			}
		}
	}
}
