package cluster

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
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
		return strings.TrimPrefix(words[0], "script:") // jsv_url allows this prefix
	}
	return ""
}

// Ours reports whether the command is this program, under any of its names.
func (c Command) Ours() bool {
	name := filepath.Base(c.Program())
	return name == ProgramName || name == HookName || name == ShepherdName || name == JSVName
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

// hookCall matches "gpusensor-prolog", "gpusensor [flags] prolog", "gpusensor-hook prolog" and
// the like outside comments, from the start of the line. Its one group is the hook's name.
var hookCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*\bgpusensor(?:-|(?:-hook)?"?[ \t](?:[^#\n]*?[ \t])??)(prolog|epilog|shepherd)\b`)
})
