// Package e2e tests the built program as its users meet it: on the stand-in driver and on
// a real Grid Engine.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusensor/internal/testing/testcell"
)

const repository = "../../.."

// program is the binary under test.
var program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "gpusensor")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program = filepath.Join(dir, "gpusensor")
	build := exec.Command("make", "-s", "-C", repository, "build", "OUTPUT="+program)
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the program: %v\n%s", err, output))
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(content)
}

func wantText(t testing.TB, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("missing %q in:\n%.1500s", part, output)
		}
	}
}

func wantNoText(t testing.TB, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(output, part) {
			t.Errorf("unwanted %q in:\n%.1500s", part, output)
		}
	}
}

func wantEqual[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%v\nwant:\n%v", got, want)
	}
}

// wantFailure runs a script that must exit with status and say all the parts.
func wantFailure(t testing.TB, host *testcell.Host, script string, status int, parts ...string) {
	t.Helper()
	output, got := host.Try(script)
	if got != status {
		t.Errorf("%s: exit status %d, want %d:\n%s", script, got, status, output)
	}
	wantText(t, output, parts...)
}

// wholeConfiguration prints everything that the program could change in a cell.
const wholeConfiguration = `export SGE_SINGLE_LINE=1
	qconf -sc
	for host in global $(qconf -sconfl 2>/dev/null); do qconf -sconf $host; done
	for host in $(qconf -sel); do qconf -se $host | grep -v -e ^load_values -e ^processors; done
	for queue in $(qconf -sql); do qconf -sq $queue; done
	for environment in $(qconf -spl); do qconf -sp $environment; done
	qconf -srqs 2>&1 || true
	ls $SGE_ROOT/default/common | grep -e site -e record -e jsv || true`

// editGlobal returns a script that sets one entry of the global configuration.
func editGlobal(name, value string) string {
	return fmt.Sprintf(`SGE_SINGLE_LINE=1 qconf -sconf | sed "s|^%[1]s .*|%[1]s %[2]s|" >global
		qconf -Mconf global; `, name, value)
}

// addComplexes returns a script that adds rows to the complexes, or replaces their namesakes.
func addComplexes(rows ...string) string {
	script := "qconf -sc >complexes; "
	for _, row := range rows {
		script += fmt.Sprintf("sed -i '/^%s /d' complexes; echo '%s' >>complexes; ", strings.Fields(row)[0], row)
	}
	return script + "qconf -Mc complexes; "
}

// shell runs a script outside any cell; it must succeed.
func shell(t testing.TB, env []string, script string) string {
	t.Helper()
	command := exec.Command("bash", "--norc", "-ec", script)
	command.Env = env
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}
