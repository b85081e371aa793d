package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/testing/reference"
)

// option is a flag as the help shows it.
type option struct {
	synopsis, meaning string
	names             []string
}

func optionsOf(flags []cli.Flag) (options []option) {
	for _, flag := range flags {
		if visible, ok := flag.(cli.VisibleFlag); ok && !visible.IsVisible() {
			continue
		}
		synopsis, meaning, _ := strings.Cut(flag.String(), "\t")
		synopsis, _, _ = strings.Cut(synopsis, " [") // the repetition of a list
		options = append(options, option{synopsis, meaning, flag.Names()})
	}
	return options
}

func ownOptions(command *cli.Command) []option {
	return optionsOf(command.Flags[:len(command.Flags)-len(commonFlags())])
}

// The page explains once each option that several commands have alike.
func TestReferenceOfCommandsIsCurrent(t *testing.T) {
	commands, uses := newApp("").Commands, map[string]int{}
	item := func(o option) string { return fmt.Sprintf("- `%s`: %s\n", o.synopsis, o.meaning) }
	var shared, sections string
	const several = 3
	for _, command := range commands {
		for _, o := range ownOptions(command) {
			if uses[item(o)]++; uses[item(o)] == several {
				shared += item(o)
			}
		}
	}
	for _, command := range commands {
		synopsis, own := "gpusensor "+command.Name, ""
		for _, o := range ownOptions(command) {
			if uses[item(o)] >= several {
				synopsis += " [" + o.synopsis + "]"
			} else {
				own += item(o)
			}
		}
		sections += fmt.Sprintf("## %s\n\n`%s`: %s.\n\n%s\n",
			command.Name, strings.TrimSpace(synopsis+" "+command.ArgsUsage), command.Usage, own)
	}
	page := "Several commands take these:\n\n" + shared + "\n" + strings.ReplaceAll(sections, "\n\n\n", "\n\n")
	reference.Check(t, "../../docs/commands.md", "<!-- "+reference.Notice+" -->", strings.TrimSpace(page)+"\n")
}

func TestReferenceInManPageIsCurrent(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace
	page := ""
	for _, command := range newApp("").Commands {
		page += fmt.Sprintf(".SS %s\n%s.\n",
			escape(strings.TrimSpace(command.Name+" "+command.ArgsUsage)), escape(command.Usage))
		for _, o := range ownOptions(command) {
			page += fmt.Sprintf(".TP\n.B %s\n%s\n", escape(o.synopsis), escape(o.meaning))
		}
	}
	reference.Check(t, "../../packaging/gpusensor.1", `.\" `+reference.Notice, page)
}

func TestReferenceInCompletionsIsCurrent(t *testing.T) {
	var names []string
	var cases, fish string
	quote := strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace
	for _, command := range newApp("").Commands {
		names = append(names, command.Name)
		fish += fmt.Sprintf("complete -c gpusensor -f -n __fish_use_subcommand -a %s -d '%s'\n",
			command.Name, quote(command.Usage))
		var flags []string
		for _, o := range optionsOf(command.Flags) {
			flags = append(flags, "--"+o.names[0])
			fish += fmt.Sprintf("complete -c gpusensor -n '__fish_seen_subcommand_from %s' -l %s -d '%s'\n",
				command.Name, o.names[0], quote(regexp.MustCompile(` \(default: .*`).ReplaceAllString(o.meaning, "")))
		}
		cases += fmt.Sprintf("    %s) echo %s ;;\n", command.Name, strings.Join(flags, " "))
	}
	words := "_gpusensor_words() {\n    case $1 in\n" + cases + "    '') echo " + strings.Join(names,
		" ") + " --config --replay --help --version ;;\n    esac\n}\n"
	reference.Check(t, "../../packaging/completion.bash", "# "+reference.Notice, words)
	reference.Check(t, "../../packaging/completion.zsh", "# "+reference.Notice, words+"_gpusensor_complete\n")
	reference.Check(t, "../../packaging/completion.fish", "# "+reference.Notice, fish)
}
