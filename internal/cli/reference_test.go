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

func TestReferenceOfCommandsIsCurrent(t *testing.T) {
	var page strings.Builder
	for _, command := range newApp("").Commands {
		fmt.Fprintf(&page, "## %s\n\n`%s`: %s.\n\n",
			command.Name, strings.TrimSpace("gpusensor "+command.Name+" "+command.ArgsUsage), command.Usage)
		for _, o := range ownOptions(command) {
			fmt.Fprintf(&page, "- `%s`: %s\n", o.synopsis, o.meaning)
		}
		page.WriteString("\n")
	}
	reference.Check(t, "../../docs/commands.md", "<!-- "+reference.Notice+" -->",
		strings.TrimSpace(strings.ReplaceAll(page.String(), "\n\n\n", "\n\n"))+"\n")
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
