package source

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpusensor/gpu"
	"gpusensor/internal/hardware/driver"
	"gpusensor/internal/testing/testcell"
	"gpusensor/internal/testing/testdriver"
)

func TestMain(m *testing.M) {
	if !slices.Equal(os.Args[1:], []string{driver.HelperCommand}) {
		m.Run()
	} else if driver.RunHelper() != nil {
		os.Exit(1)
	}
}

// standIn returns a source that reads two A100 of the stand-in driver.
func standIn(t *testing.T, driverFlags ...string) (*Source, *testdriver.Host) {
	dir := t.TempDir()
	testdriver.Build(t, dir, driverFlags...)
	path := filepath.Join(dir, "standin")
	host := testdriver.Create(t, path)
	host.Fill(2, testdriver.A100)
	s := New("", driver.Options{
		Timeouts: driver.Timeouts{Read: time.Minute, Start: time.Minute},
		Env:      []string{"LD_LIBRARY_PATH=" + dir, "STANDIN_NVML=" + path},
	})
	t.Cleanup(s.Close)
	return s, host
}

func readCard(t *testing.T, s *Source, index int) gpu.Device {
	t.Helper()
	snapshot := s.Read()
	if snapshot.Fault.Code != 0 {
		t.Fatal(snapshot.Fault.Text)
	}
	return snapshot.Devices[index]
}

func want[T any](t *testing.T, got, wanted T) {
	t.Helper()
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func wantError(t *testing.T, err error, cannotLimit bool, text string) {
	t.Helper()
	if err == nil || errors.Is(err, driver.ErrCannotLimit) != cannotLimit || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q, matching ErrCannotLimit: %t", err, text, cannotLimit)
	}
}

func TestRunningHelperSeesEachPartitioning(t *testing.T) {
	s, host := standIn(t)
	instances := func() (found []string) {
		for _, instance := range readCard(t, s, 1).Instances {
			found = append(found, instance.Profile, instance.UUID)
		}
		return found
	}
	want(t, instances(), nil)
	host.Partition(1, "3g.40gb", "1g.10gb+me")
	want(t, instances(), []string{"3g.40gb", host.InstanceUUID(1, 0), "1g.10gb+me", host.InstanceUUID(1, 1)})
	host.Partition(1, "2g.20gb", "1c.3g.40gb")
	want(t, instances(), []string{"2g.20gb", host.InstanceUUID(1, 0), "1c.3g.40gb", host.InstanceUUID(1, 1)})
	host.Cards[1].Instances[0].Present = 0
	want(t, instances(), []string{"1c.3g.40gb", host.InstanceUUID(1, 1)})
	want(t, readCard(t, s, 1).Unhealthy(), "")
	host.Cards[1].MIG = 0
	want(t, instances(), nil)
	want(t, host.Inits, 1)
}

func TestInstanceThatCannotBeRead(t *testing.T) {
	const noPermission, unknown = 4, 999
	s, host := standIn(t)
	host.Partition(0, "3g.40gb", "3g.40gb")
	check := func(unhealthy string) {
		t.Helper()
		card := readCard(t, s, 0)
		want(t, len(card.Instances), 1)
		want(t, card.Failing.Text, unhealthy)
	}
	first := &host.Cards[0].Instances[0]
	first.Error = noPermission
	check("")
	first.Error = unknown
	check("Unknown Error for its MIG instances")
	first.Error = 0
	testdriver.SetText(first.Profile[:], "")
	check("no profile in the name of " + host.InstanceUUID(0, 0))
}

func TestMemoryOfEachProcess(t *testing.T) {
	for name, c := range map[string]struct {
		version string
		flags   []string
	}{
		"16 bytes":             {"470.256.02", []string{testdriver.Driver470, testdriver.ShortProcessRecords}},
		"24 bytes, driver 470": {"470.256.02", []string{testdriver.Driver470}},
		"24 bytes":             {"550.54.15", nil},
		"32 bytes":             {"535.54.03", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s, host := standIn(t, c.flags...)
			testdriver.SetText(host.Driver[:], c.version)
			host.Partition(1, "7g.80gb")
			check := func(bytes []uint64) {
				t.Helper()
				card, instance := readCard(t, s, 0), readCard(t, s, 1).Instances[0]
				want(t, [][]int{card.Processes.Value, instance.Processes.Value}, [][]int{{11, 12, 13}, {11, 12, 13}})
				want(t, [][]uint64{card.ProcessBytes, instance.ProcessBytes}, [][]uint64{bytes, bytes})
			}
			set := func(pid int, bytes int64) {
				host.Cards[0].SetProcess(pid, bytes)
				host.Cards[1].Instances[0].SetProcess(pid, bytes)
			}
			set(11, 0)
			set(12, 0)
			set(13, 0)
			check(nil)
			set(11, 5<<30)
			set(13, 7)
			check([]uint64{5 << 30, 0, 7})
			host.Cards[0].RemoveProcess(11)
			want(t, readCard(t, s, 0).ProcessBytes, []uint64{0, 7})
		})
	}
}

func limit(s *Source, card, cgroup string, bytes uint64) error {
	return s.LimitMemory(driver.MemoryLimit{CardUUID: card, CgroupDir: cgroup, Bytes: bytes})
}

func TestLimitMemory(t *testing.T) {
	const notSupported, notLoaded = 3, 9
	s, host := standIn(t)
	cgroup, card := t.TempDir(), testdriver.UUID(1)
	host.InitError = notLoaded
	for range 2 {
		wantError(t, limit(s, card, cgroup, 1), false, "Driver Not Loaded")
	}
	host.InitError = 0
	wantError(t, limit(s, card, cgroup, 1), true, "550.54.15")

	s.Release()
	host.AllowMemoryLimits()
	want(t, limit(s, card, cgroup, 10<<30), nil)
	want(t, readCard(t, s, 1).UUID, card)
	want(t, limit(s, testdriver.UUID(0), cgroup, 1<<30), nil)
	wantError(t, limit(s, "GPU-other", cgroup, 1), false, "no such card")
	wantError(t, limit(s, card, cgroup+"/gone", 1), false, cgroup+"/gone")
	wantError(t, limit(s, card, "job", 1), false, "full path")
	wantError(t, limit(s, card, cgroup, 1<<40), false, "1099511627776 bytes")
	host.LimitError = notSupported
	wantError(t, limit(s, card, cgroup, 1), true, "does not support")
	s.Replay = "host.yaml"
	wantError(t, limit(s, card, cgroup, 1), true, "replayed")
	want(t, host.MemoryLimits(), []testdriver.MemoryLimit{
		{
			Card: 1, Cgroup: cgroup, Soft: 10 << 30, Hard: 10 << 30,
		}, {Card: 0, Cgroup: cgroup, Soft: 1 << 30, Hard: 1 << 30},
	})
}

func TestLimitMemoryDoesNotCallAFunctionThatIsMissing(t *testing.T) {
	s, host := standIn(t, testdriver.Driver470)
	wantError(t, limit(s, testdriver.UUID(0), t.TempDir(), 1), true, "driver 615")
	want(t, readCard(t, s, 0).UUID, testdriver.UUID(0))
	want(t, host.Inits, 1)
}

func TestLimitMemoryOfACgroupOfV1(t *testing.T) {
	const v1 = "/sys/fs/cgroup/devices"
	_, err := os.Stat(v1 + "/devices.list")
	testcell.Require(t, err == nil, "needs the devices controller of cgroup v1")
	s, host := standIn(t)
	host.AllowMemoryLimits()
	wantError(t, limit(s, testdriver.UUID(0), v1, 1), true, "cgroup v2")
}

func TestLimitMemoryOutlivesTheDriver(t *testing.T) {
	s, host := standIn(t)
	host.AllowMemoryLimits()
	cgroup, card := t.TempDir(), testdriver.UUID(0)
	readCard(t, s, 0)
	host.Crash = 1
	wantError(t, limit(s, card, cgroup, 1), false, "crashed")
	host.Crash = 0
	want(t, limit(s, card, cgroup, 1), nil)

	host.Hang, s.Timeouts.Read = testdriver.HangUntilCleared, 50*time.Millisecond
	for range 2 {
		wantError(t, limit(s, card, cgroup, 1), false, "Timeout")
	}
	host.Hang, s.Timeouts.Read = 0, time.Minute
	testcell.Eventually(t, "a limit after the hang", func() bool { return limit(s, card, cgroup, 1) == nil })
	want(t, readCard(t, s, 0).UUID, card)
}
