package cluster

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The file names by which the program is known in a cluster's configuration.
const (
	ProgramName  = "gpusensor"
	HookName     = "gpusensor-hook"
	ShepherdName = "gpusensor-shepherd"
	JSVName      = "gpusensor-jsv"
)

// Command is the value of prolog, shepherd_cmd or the like: [user@]program [arguments].
type Command string

// User returns the "user@" in front of the program, or "".
func (c Command) User() string {
	if at := strings.IndexAny(string(c), "@/"); at >= 0 && c[at] == '@' {
		return string(c[:at+1])
	}
	return ""
}

func (c Command) words() []string { return strings.Fields(string(c[len(c.User()):])) }

// Program returns the path of the program.
func (c Command) Program() string {
	if words := c.words(); len(words) > 0 {
		return strings.TrimPrefix(words[0], "script:") // as jsv_url may have it
	}
	return ""
}

// Ours reports whether the command is this program, under any of its names.
func (c Command) Ours() bool {
	name := filepath.Base(c.Program())
	return name == ProgramName || name == HookName || name == ShepherdName || name == JSVName
}

// LacksLauncher reports whether the command is a hook that runs the program itself, which
// has to load within the job's limits.
func (c Command) LacksLauncher() bool {
	return filepath.Base(c.Program()) == ProgramName && (c.Calls("prolog") || c.Calls("epilog"))
}

// At returns the command with its program at path.
func (c Command) At(path string) Command {
	return Command(strings.Replace(string(c), c.Program(), path, 1))
}

// Calls reports whether the command, or the script that it names, runs a hook: "prolog",
// "epilog" or "shepherd". Only a script that is on this host too can be looked into.
func (c Command) Calls(hook string) bool { return c.callOf(hook) != "" }

// ScriptLacksLauncher reports whether the command is a script that runs a hook without the launcher.
func (c Command) ScriptLacksLauncher(hook string) bool {
	call := c.callOf(hook)
	return !c.Ours() && call != "" && !strings.Contains(call, HookName)
}

// callOf returns the line that runs the hook, up to the hook's name, or "".
func (c Command) callOf(hook string) string {
	for _, text := range []func() string{func() string { return string(c) }, c.script} {
		for _, call := range hookCall().FindAllStringSubmatch(text(), -1) {
			if call[1] == hook {
				return call[0]
			}
		}
	}
	return ""
}

// ScriptAfterHook returns the part of the command's script that follows its call of a hook,
// or all of it if it has none.
func (c Command) ScriptAfterHook() string {
	script := c.script()
	if call := hookCall().FindStringIndex(script); call != nil {
		return script[call[1]:]
	}
	return script
}

// script returns the start of the file that the command names, unless that is this program.
func (c Command) script() string {
	if info, err := os.Stat(c.Program()); c.Ours() || err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(c.Program())
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	content, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return string(content)
}

var hookCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*\bgpusensor(?:-|(?:-hook)?"?[ \t](?:[^#\n]*?[ \t])??)(prolog|epilog|shepherd)\b`)
})

// Instance is a queue on one host, with the values that are in force there.
type Instance struct {
	Queue, Host string
	Object
}

// Name returns queue@host.
func (i Instance) Name() string { return i.Queue + "@" + i.Host }

// Values returns the instance's complex_values.
func (i Instance) Values() Object { return parseAssignments(i.Get("complex_values")) }

// Hook returns the prolog or epilog that runs for the instance. A queue's replaces that of
// the configuration.
func (i Instance) Hook(name string, configurations Configurations) Command {
	return Command(cmp.Or(i.Get(name), configurations.Setting(i.Host, name)))
}

// Instances reads the queue instances that a pattern such as *@* matches.
func (c Client) Instances(ctx context.Context, pattern string) ([]Instance, error) {
	objects, err := c.Objects(ctx, "-sq", "qname", []string{pattern})
	if err != nil && strings.Contains(err.Error(), "No cluster queue or queue instance matches") {
		return nil, nil
	}
	instances := make([]Instance, len(objects))
	for i, o := range objects {
		instances[i] = Instance{o.Get("qname"), o.Get("hostname"), o}
	}
	return instances, err
}

// HasProlog reports whether any queue on the host runs this program's prolog.
func (c Client) HasProlog(ctx context.Context, host string) (bool, error) {
	instances, err := c.Instances(ctx, "*@"+host)
	if err != nil || len(instances) == 0 {
		return false, err
	}
	// For a host without a configuration of its own qconf fails, but prints the global one.
	out, _ := c.Run(ctx, "-sconf", "global,"+instances[0].Host)
	configurations := parseConfigurations(out)
	return slices.ContainsFunc(instances, func(i Instance) bool { return i.Hook("prolog", configurations).Calls("prolog") }), nil
}

// Overrides splits a queue's "A,[node01=B]" into its default and the values of hosts and groups.
func Overrides(value string) (standard string, overrides Object) {
	var plain []string
	for _, item := range splitOutsideBrackets(value) {
		if target, override, ok := strings.Cut(item, "="); ok && strings.HasPrefix(item, "[") {
			overrides = append(overrides, Entry{target[1:], unlessNone(strings.TrimSuffix(override, "]"))})
		} else {
			plain = append(plain, item)
		}
	}
	return unlessNone(strings.Join(plain, ",")), overrides
}
