// Package layout tests the rules about where code belongs that the linter cannot express.
package layout

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const attributeTable = "internal/gridengine/attribute"

// attributeName matches the start of a name, so that one put together from parts counts too.
// It spares file names such as libcuda.so, and "cuda.*", which stands for them all.
var attributeName = regexp.MustCompile(`(^|[^\w]|\\[nt])cuda\.[^*\s]`)

// linesNamingAttributes returns the lines of Go source on which such a string literal begins.
func linesNamingAttributes(source []byte) (lines []int) {
	file := token.NewFileSet().AddFile("", -1, len(source))
	var tokens scanner.Scanner
	tokens.Init(file, source, nil, 0)
	for {
		position, kind, literal := tokens.Scan()
		if kind == token.EOF {
			return lines
		}
		if kind == token.STRING && attributeName.MatchString(literal) {
			lines = append(lines, file.Line(position))
		}
	}
}

func TestOnlyTheTableNamesAttributes(t *testing.T) {
	repository, checked := os.DirFS("../../.."), 0
	err := fs.WalkDir(repository, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == attributeTable || entry.Name() == "testdata" || entry.Name() == ".git"):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		checked++
		source, err := fs.ReadFile(repository, path)
		for _, line := range linesNamingAttributes(source) {
			t.Errorf("%s:%d: a string names a cuda.* attribute; take the name from %s", path, line, attributeTable)
		}
		return err
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func TestNamesAreFoundInStringsOnly(t *testing.T) {
	const source = `"cuda.count"
		"cuda." + name
		"ask for -l cuda.%d.util"
		"begin\ncuda.mem"
		// "cuda.count"
		"libcuda.so"
		"the cuda.* complexes"`
	if got := linesNamingAttributes([]byte(source)); !slices.Equal(got, []int{1, 2, 3, 4}) {
		t.Errorf("found names on the lines %v, want 1 to 4", got)
	}
}
