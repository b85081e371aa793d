package cluster

import (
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

// LauncherOf returns the path of the launcher that belongs to a program.
func LauncherOf(program string) string { return filepath.Join(filepath.Dir(program), HookName) }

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
		return strings.TrimPrefix(words[0], "script:") // jsv_url allows this prefix
	}
	return ""
}

// Ours reports whether the command is this program, under any of its names.
func (c Command) Ours() bool {
	name := filepath.Base(c.Program())
	return name == ProgramName || name == HookName || name == ShepherdName || c.IsPolicyJSV() || c.IsChecksJSV()
}

// The flags of a hook. What follows one of the last two is the site's own command, which the
// hook runs too: that of the queue, or that of the configuration, which a queue's would hide.
const (
	ObserveFlag    = "--observe"
	WithFlag       = "--with"
	WithGlobalFlag = "--with-global"
)

// Unchain splits one of this program's hooks into itself, the site's command that it runs
// too, and the flag between them. The last two are empty if there is none.
func (c Command) Unchain() (hook Command, flag string, site Command) {
	for _, flag := range []string{WithFlag, WithGlobalFlag} {
		if before, after, found := strings.Cut(string(c), " "+flag+" "); found && c.Ours() {
			return Command(before), flag, Command(after)
		}
	}
	return c, "", ""
}

// WithHook returns what runs in place of a prolog or an epilog where the task wrapper covers all
// queues: the hook, by the launcher and as root, with the site's own command beside it.
func (c Command) WithHook(name, launcher string) Command {
	hook := Command("root@" + launcher + " " + name)
	if c = Command(emptyIfNone(string(c))); c == "" {
		return hook
	} else if !c.Ours() {
		return hook + " " + WithFlag + " " + c
	}
	own, _, _ := c.Unchain()
	return "root@" + own[len(own.User()):].At(launcher).WithoutObserve() + c[len(own):]
}

// WithoutObserve returns the hook out of observe mode.
func (c Command) WithoutObserve() Command {
	return Command(strings.Replace(string(c), " "+ObserveFlag, "", 1))
}

// SitesOwn returns the part of the command that is the site's: all of it, the command that
// this program's hook runs too, or nothing.
func (c Command) SitesOwn() Command {
	if !c.Ours() {
		return c
	}
	_, _, site := c.Unchain()
	return site
}

// Observes reports whether the command is a hook in observe mode.
func (c Command) Observes() bool {
	hook, _, _ := c.Unchain()
	return c.Ours() && slices.Contains(hook.words(), ObserveFlag)
}

// ScriptMentions reports whether the command's script has the text outside its comments.
func (c Command) ScriptMentions(text string) bool {
	for line := range strings.Lines(c.script()) {
		if code, _, _ := strings.Cut(" "+line, " #"); strings.Contains(code, text) {
			return true
		}
	}
	return false
}

// LacksLauncher reports whether the command is a prolog or epilog that runs gpusensor directly
// instead of through gpusensor-hook. A job's resource limits can keep such a hook from starting.
func (c Command) LacksLauncher() bool {
	return filepath.Base(c.Program()) == ProgramName && (c.Calls("prolog") || c.Calls("epilog"))
}

// At returns the command with its program at path.
func (c Command) At(path string) Command {
	return Command(strings.Replace(string(c), c.Program(), path, 1))
}

// Calls reports whether the command, or the script that it names, runs a hook: "prolog",
// "epilog" or "shepherd". A script can be read only if this host has it too.
func (c Command) Calls(hook string) bool { return c.callOf(hook) != "" }

// ScriptLacksLauncher reports whether the command is a script that runs a hook without the launcher.
func (c Command) ScriptLacksLauncher(hook string) bool {
	call := c.callOf(hook)
	return !c.Ours() && call != "" && !strings.Contains(call, HookName)
}

// callOf returns the line that runs the hook, up to the hook's name, or "".
func (c Command) callOf(hook string) string {
	if call := findCall(string(c), hook); call != "" {
		return call
	}
	return findCall(c.script(), hook)
}

func findCall(script, hook string) string {
	for _, call := range hookCall().FindAllStringSubmatch(script, -1) {
		if call[1] == hook {
			return call[0]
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

// hookCall matches "gpusensor-shepherd", "gpusensor [flags] prolog", "gpusensor-hook prolog" and
// the like outside comments, from the start of the line. Its one group is the hook's name.
var hookCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*\bgpusensor(?:-|(?:-hook)?"?[ \t](?:[^#\n]*?[ \t])??)(prolog|epilog|shepherd)\b`)
})
