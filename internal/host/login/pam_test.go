package login

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadService(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	common := write("common", "-session optional pam_systemd.so\n")
	ours := strings.Replace(Line, "/usr/bin/gpusensor-hook", write("gpusensor-hook", ""), 1) + "\n"
	for content, want := range map[string]Service{
		"":                                   {Exists: true},
		ours:                                 {true, "", true},
		"# " + ours:                          {Exists: true},
		"@include common\n" + ours:           {true, common, true},
		ours + "session include common\n":    {true, common, false},
		ours + "password substack common\n":  {true, "", true},
		"@include sshd\n":                    {Exists: true},
		strings.Replace(ours, dir, "/no", 1): {Exists: true},
		strings.Replace(ours, "quiet", "\\\n", 1): {true, "", true},
	} {
		if got := ReadService(write("sshd", content)); got != want {
			t.Errorf("%q: got %+v, want %+v", content, got, want)
		}
	}
	if ReadService(filepath.Join(dir, "none")).Exists {
		t.Error("a missing file exists")
	}
}
