package sensor

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"gpusensor/gpu"
	"gpusensor/internal/testing/reference"
)

func serve(t testing.TB, requests, host string, report Report) string {
	t.Helper()
	var out bytes.Buffer
	if err := Serve(strings.NewReader(requests), &out, host, func() Report { return report }); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// valueOf returns a load value of a host with those GPUs, or "".
func valueOf(t *testing.T, name string, devices ...gpu.Device) string {
	_, rest, _ := strings.Cut(serve(t, "\n", "h", Report{Snapshot: gpu.Snapshot{Devices: devices}}), "h:cuda."+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func card(name string, cc int, mib uint64, ecc bool, cores int) gpu.Device {
	return gpu.Device{Properties: gpu.Properties{Name: name,
		CapabilityMajor: gpu.Known(cc / 10), CapabilityMinor: gpu.Known(cc % 10),
		TotalBytes: gpu.Known(mib << 20), ECC: ecc, Cores: gpu.Known(cores)}}
}

func TestPublishedFigures(t *testing.T) {
	unified := card("GB10", 121, 122570, false, 6144)
	unified.UsesHostMemory = true
	for _, c := range []struct {
		device   gpu.Device
		gib, sms int
	}{
		{card("V100", 70, 32768, true, 5120), 32, 80},
		{card("T4", 75, 15360, true, 2560), 16, 40},
		{card("T4 without ECC", 75, 16384, false, 2560), 16, 40},
		{card("A100", 80, 81920, true, 6912), 80, 108},
		{card("L4", 89, 23034, true, 7424), 24, 58},
		{card("L40S", 89, 46068, true, 18176), 48, 142},
		{card("H100", 90, 81559, true, 16896), 80, 132},
		{card("H200", 90, 143771, true, 16896), 141, 132},
		{card("B300", 103, 275040, true, 18944), 288, 148},
		{unified, 128, 48},
		{card("RTX 5090", 120, 32607, false, 21760), 32, 170},
		{card("GDDR whose ECC takes nothing", 120, 97887, true, 24064), 96, 188},
	} {
		got := valueOf(t, "mem", c.device) + " " + valueOf(t, "0.multiProcessorCount", c.device)
		if want := fmt.Sprint(c.gib<<30, c.sms); got != want {
			t.Errorf("%s: memory and SMs are %s, want %s", c.device.Name, got, want)
		}
	}
}

func TestHostValuesHoldForEveryCard(t *testing.T) {
	t4 := card("T4", 75, 15360, true, 2560)
	h100 := card("H100", 90, 81559, true, 16896)
	future := card("X", 150, 1024, false, 128)
	unknown := gpu.Device{}
	for _, c := range []struct {
		name, want string
		devices    []gpu.Device
	}{
		{"model", "mixed", []gpu.Device{h100, t4}},
		{"mem", "17179869184", []gpu.Device{h100, t4}},
		{"cc", "7.5", []gpu.Device{h100, t4, future}},
		{"model", "", []gpu.Device{t4, unknown}},
		{"mem", "", []gpu.Device{h100, unknown}},
		{"cc", "", nil},
		{"0.warpSize", "", []gpu.Device{future}},
		{"0.multiProcessorCount", "", []gpu.Device{future}},
		{"0.regsPerBlock", "32768", []gpu.Device{card("TX2", 62, 8192, false, 256)}},
		{"0.integrated", "1", []gpu.Device{card("TX2", 62, 8192, false, 256)}},
	} {
		if got := valueOf(t, c.name, c.devices...); got != c.want {
			t.Errorf("cuda.%s is %q, want %q", c.name, got, c.want)
		}
	}
}

func TestEachLineGetsOneReport(t *testing.T) {
	for requests, want := range map[string]int{
		"":                                  0,
		"\n":                                1,
		"no newline":                        1,
		"\n\nquit\n\n":                      2,
		"quit\r\n\n":                        0,
		"quite\n":                           1,
		strings.Repeat("x", 1<<20) + "\n\n": 2,
	} {
		if got := strings.Count(serve(t, requests, "h", Report{}), "begin\n"); got != want {
			t.Errorf("%.20q got %d reports, want %d", requests, got, want)
		}
	}
}

func FuzzTextCannotBreakAReport(f *testing.F) {
	for _, seed := range []string{"a b", "x\nend\n", "\x00\xff", " ", "a:b,c=d", strings.Repeat("é", 2000)} {
		f.Add(seed)
	}
	wellFormed := regexp.MustCompile(`^begin\n([\w.-]{1,999}:[\w.-]{1,999}:[^\s,=]{1,999}\n)+end\n$`)
	f.Fuzz(func(t *testing.T, text string) {
		device := gpu.Device{Properties: gpu.Properties{Name: text, UUID: text}}
		snapshot := gpu.Snapshot{Driver: text, Fault: gpu.Fault{Code: 1, Text: text}, Devices: []gpu.Device{device}}
		block := serve(t, "\n", "h"+text, Report{Snapshot: snapshot, Consumable: text})
		if !wellFormed.MatchString(block) {
			t.Errorf("malformed report:\n%s", block)
		}
	})
}

func TestReferenceIsCurrent(t *testing.T) {
	table := func(attributes []Attribute) string {
		rows := "| Attribute | Type | A request means | Meaning |\n|---|---|---|---|\n"
		means := map[string]string{"<=": "at least", ">=": "at most", "==": "exactly"}
		for _, a := range attributes {
			name := strings.Replace(a.Name, ".0.", ".N.", 1)
			rows += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, a.Type, means[a.Relation], a.Meaning)
		}
		return rows
	}
	host := Attributes(0, Options{})
	reference.Check(t, "../docs/attributes.md", "<!-- "+reference.Notice+" -->", "## Host\n\n"+table(host)+
		"\n## Each GPU: the live group\n\n"+table(Attributes(1, Options{NoClassic: true})[len(host):])+
		"\n## Each GPU: the classic group\n\n"+table(Attributes(1, Options{NoLive: true})[len(host):]))
}
