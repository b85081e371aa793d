// Package captured lets tests read output of other Grid Engine flavours and of old drivers,
// which is kept outside the repository.
package captured

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Read returns a captured file, or skips the test where there is none. The project has to
// pass without them, so that is no failure in CI either.
func Read(t testing.TB, name string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	content, err := os.ReadFile(filepath.Join(filepath.Dir(here), "../../../../shared/data", name))
	if err != nil {
		t.Skipf("the captured file %s is not on this machine", name)
	}
	return string(content)
}
