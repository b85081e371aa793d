// Package reference lets a test keep the generated end of a file current.
package reference

import (
	"os"
	"strings"
	"testing"
)

// Notice is the text of the comment after which a file is generated.
const Notice = "The rest is generated: make docs"

// Check fails the test unless the file ends with the line marker and generated. With
// UPDATE_DOCS set it rewrites that part instead.
func Check(t testing.TB, path, marker, generated string) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, present, _ := strings.Cut(string(content), marker+"\n")
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(path, []byte(written+marker+"\n"+generated), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if present != generated {
		t.Errorf("%s is out of date: run make docs", path)
	}
}
