package cell

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func header(machine byte) string {
	return "\x7fELF\x02\x01\x01" + string(make([]byte, 9)) + "\x02\x00" + string([]byte{machine, 0})
}

func writeProgram(t *testing.T, path, content string) string {
	t.Helper()
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestIsForOtherHosts(t *testing.T) {
	for content, wrongOn := range map[string]string{
		header(62): "arm64", header(183): "amd64", header(3): "", header(0): "", "#!/bin/sh\n": "", "": "",
	} {
		path := writeProgram(t, filepath.Join(t.TempDir(), "qstat"), content)
		for _, goarch := range []string{"amd64", "arm64", "ppc64le"} {
			if got := isForOtherHosts(path, goarch); got != (goarch == wrongOn) {
				t.Errorf("%q on %s: got %t", content, goarch, got)
			}
		}
	}
}

func TestFindsItsOwnArchitecture(t *testing.T) {
	own, other, names := header(62), header(183), []string{"lx-amd64", "lx26-amd64", "ulx-amd64"}
	if runtime.GOARCH == "arm64" {
		own, other, names = other, own, []string{"lx-arm64", "lx-aarch64", "ulx-arm64"}
	} else if runtime.GOARCH != "amd64" {
		t.Skip("is for the two that are released")
	}
	for _, name := range names {
		root := t.TempDir()
		writeProgram(t, root+"/bin/other/qstat", other)
		want := writeProgram(t, root+"/bin/"+name+"/qstat", own)
		env := Env{"SGE_ROOT=" + root, "SGE_ARCH=other", "PATH=" + root + "/bin/other"}
		for _, find := range []func(string) (string, error){env.Installed, env.Find} {
			if got, err := find("qstat"); got != want {
				t.Errorf("got %q, %v; want %s", got, err, want)
			}
		}
	}
}
