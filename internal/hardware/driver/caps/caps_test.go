package caps

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gpusensor/internal/testing/testdriver"
)

func TestNumbersAreThoseOfTheDriver(t *testing.T) {
	host := Host(t.TempDir())
	testdriver.WriteProc(t, string(host))
	if major, err := host.Major(); major != testdriver.CapsMajor {
		t.Errorf("the major is %d, %v", major, err)
	}
	minors, err := host.Minors()
	for access, want := range map[Access][]int{{0, 0, 0}: {3, 4}, {0, 1, 2}: {12, 15}, {31, 14, 7}: {4314, 4322}, {0, 0, 8}: nil, {32, 0, 0}: nil} {
		if got := minors.Of(access); !slices.Equal(got, want) {
			t.Errorf("%v has %v, %v; want %v", access, got, err, want)
		}
	}
	if err := os.WriteFile(host.path("proc/driver/nvidia-caps/mig-minors"), []byte("gpu0/gi1/access twelve\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := host.Minors(); err == nil || !strings.Contains(err.Error(), "twelve") {
		t.Errorf("a broken table gives %v", err)
	}
}
