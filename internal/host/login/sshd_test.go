package login

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSkipsPAM(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	write("10-site.conf", "UsePAM no\n")
	yes := write("50-vendor.conf", "UsePAM yes\n")
	for content, want := range map[string]bool{
		"UsePAM yes\n":                            false,
		" usepam = \"Yes\" # why\n":               false,
		"#UsePAM yes\n":                           true,
		"UsePAM no\nUsePAM yes\n":                 true,
		"Include *.conf\nUsePAM yes\n":            true,
		"Include none/* " + yes + "\nUsePAM no\n": false,
		"Include config\n":                        true,
	} {
		if got := SkipsPAM(write("config", content)); got != want {
			t.Errorf("%q: got %t", content, got)
		}
	}
	if SkipsPAM(filepath.Join(dir, "none")) {
		t.Error("a missing file is judged")
	}
}
