package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpusensor/internal/admin/plan"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func pages(t *testing.T) []string {
	paths, err := filepath.Glob(repository + "/docs/*.md")
	must(t, err)
	return append(paths, repository+"/README.md", repository+"/CHANGELOG.md")
}

func blocks(t *testing.T, page, language string) (bodies []string) {
	fenced := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, block := range fenced.FindAllStringSubmatch(readFile(t, page), -1) {
		bodies = append(bodies, block[1])
	}
	return bodies
}

func TestManualShowsRealOutput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	examples, err := filepath.Abs(repository + "/examples")
	must(t, err)
	must(t, os.Symlink(examples, dir+"/examples"))
	must(t, os.Symlink(filepath.Dir(program), dir+"/bin"))
	env, commands := []string{"HOST=node01", "PATH=" + filepath.Dir(program) + ":/usr/bin:/bin"}, 0
	for _, page := range pages(t) {
		for _, block := range blocks(t, page, "console") {
			for _, exchange := range strings.Split("\n"+block, "\n$ ")[1:] {
				command, output, _ := strings.Cut(exchange, "\n")
				wantEqual(t, shell(t, env, "cd "+dir+"; "+command), strings.TrimSpace(output))
				commands++
			}
		}
	}
	if commands < 5 {
		t.Errorf("only %d commands were found", commands)
	}
}

func TestManualsCommandsWorkOnACell(t *testing.T) {
	t.Parallel()
	c := testcell.Start(t, program, 1)
	c.Nodes[0].GPUs.Fill(2, testdriver.H100)
	examples, err := filepath.Abs(repository + "/examples")
	must(t, err)
	c.Master.Run("cp -r " + examples + " .; ln -s $CELL/bin/gpusensor /usr/bin")
	for _, page := range []string{"README.md", "docs/users.md", "docs/administration.md"} {
		for _, command := range blocks(t, filepath.Join(repository, page), "sh") {
			if strings.HasPrefix(command, "qsub") {
				c.Master.As("alice").Run(command)
				c.Master.Await("! qstat -u alice | grep -q .")
			} else if command != "make test\n" {
				c.Master.Run(command)
			}
		}
	}
	wantText(t, c.Master.Run("cat job*.sh.o*"),
		"Job 1 has GPU 0 of node01, which CUDA calls 0", "Job 2 has GPU 0",
		"Rank 0 uses GPU 0", "Rank 1 uses GPU 1", "Rank 1 of 2 meets")
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		links := regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`).FindAllStringSubmatch(readFile(t, page), -1)
		for _, link := range links {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if content := strings.ReplaceAll(strings.ToLower(readFile(t, target)), "'", ""); link[2] != "" {
				wantText(t, content, "# "+strings.ReplaceAll(link[2], "-", " ")+"\n")
			}
		}
	}
}

func TestEveryExampleFileIsValid(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(repository + "/examples/*.yaml")
	must(t, err)
	m := newMachine(t, 0)
	for _, path := range paths {
		switch name := filepath.Base(path); {
		case strings.HasPrefix(name, "host-"):
			startSensor(t, m.command("--replay", path)).want("error=0", "0.warpSize=32")
		case name == "setup.yaml":
			_, err := plan.ReadIntent(path)
			must(t, err)
		default:
			wantText(t, shell(t, nil, program+" check-config "+path), "is valid")
		}
	}
}
