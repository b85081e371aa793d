// Package reference lets a test keep the generated end of a document current.
package reference

import (
	"os"
	"strings"
	"testing"
)

const marker = "<!-- The rest is generated: make docs -->\n\n"

// Check fails the test unless the document ends with the marker and generated. With
// UPDATE_DOCS set it rewrites that part instead.
func Check(t testing.TB, path, generated string) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, present, _ := strings.Cut(string(content), marker)
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(path, []byte(written+marker+generated), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if present != generated {
		t.Errorf("%s is out of date: run make docs", path)
	}
}
