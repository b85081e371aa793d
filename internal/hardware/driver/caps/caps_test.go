package caps

import (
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
	table, err := host.Table()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		card     int
		instance Access
		want     []int
	}{
		{0, Access{0, 0}, []int{3, 4}}, {1, Access{1, 2}, []int{147, 150}},
		{31, Access{14, 7}, []int{4314, 4322}}, {0, Access{0, 8}, nil}, {32, Access{}, nil},
	} {
		minors, err := table.OfCard(c.card)
		if got := minors.Of(c.instance); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, %v", c, got, err)
		}
	}
	if _, err := Table("gpu0/gi1/access twelve\n").OfCard(0); err == nil || !strings.Contains(err.Error(), "twelve") {
		t.Errorf("a broken table gives %v", err)
	}
}
