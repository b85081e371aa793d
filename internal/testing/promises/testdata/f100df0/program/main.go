// This program uses everything that the release exported. It must go on compiling, and go on
// printing the lines of printed/program.txt. Its argument is the directory of a fake qconf.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"gpusensor/complexgen"
	"gpusensor/gpu"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// A call would still compile with a wider signature. These do not.
var (
	_ func(int) gpu.Reading[int]                     = gpu.Known[int]
	_ func(gpu.Reading[int]) bool                    = gpu.Reading[int].IsZero
	_ func(gpu.Reading[int]) (any, error)            = gpu.Reading[int].MarshalYAML
	_ func(*gpu.Reading[int], func(any) error) error = (*gpu.Reading[int]).UnmarshalYAML
	_ func(gpu.Snapshot) bool                        = gpu.Snapshot.HasMIG
	_ func(gpu.State) string                         = gpu.State.Unhealthy

	_ func(int, sensor.Options) []sensor.Attribute                   = sensor.Attributes
	_ func(io.Reader, io.Writer, string, func() sensor.Report) error = sensor.Serve

	_ func(string) (qconf.ComplexList, error)                           = qconf.ParseComplexes
	_ func(qconf.Complex) string                                        = qconf.Complex.String
	_ func(qconf.ComplexList) string                                    = qconf.ComplexList.String
	_ func(qconf.ComplexList, string) (qconf.Complex, bool)             = qconf.ComplexList.Find
	_ func(qconf.Client, context.Context) (qconf.ComplexList, error)    = qconf.Client.Complexes
	_ func(qconf.Client, context.Context, string, string, string) error = qconf.Client.Load
	_ func(qconf.Client, context.Context, ...string) (string, error)    = qconf.Client.Run

	_ func(int, sensor.Options) []qconf.Complex                               = complexgen.Definitions
	_ func(qconf.ComplexList, []qconf.Complex, bool) (complexgen.Plan, error) = complexgen.Install
	_ func(qconf.ComplexList, ...string) complexgen.Plan                      = complexgen.Remove
	_ func(complexgen.Plan) bool                                              = complexgen.Plan.Changes

	// These can be compared, and so can be the keys of a map.
	_ map[gpu.Fault]bool
	_ map[gpu.Properties]bool
	_ map[gpu.Reading[int]]bool
	_ map[sensor.Attribute]bool
	_ map[sensor.Options]bool
	_ map[complexgen.Clash]bool
)

func main() {
	useSensor(useGPU())
	useComplexgen()
	useQconf(os.Args[1])
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func useGPU() gpu.Snapshot {
	card := gpu.Device{
		Properties: gpu.Properties{
			Name: "NVIDIA L40S", UUID: "GPU-a", BusID: "00000000:10:00.0", DeviceMinor: gpu.Known(3), NUMANode: gpu.Known(1),
			CapabilityMajor: gpu.Known(8), CapabilityMinor: gpu.Known(9), Cores: gpu.Known(18176), MaxClockMHz: gpu.Known(2520),
			DisplayActive: gpu.Known(true), TotalBytes: gpu.Known[uint64](46068 << 20), ReservedBytes: uint64(695 << 20),
			ECC: true, UsesHostMemory: false,
		},
		State: gpu.State{
			ComputeMode: gpu.Known(0), FreeBytes: gpu.Known[uint64](40 << 30), UsedBytes: gpu.Known[uint64](4 << 30),
			Utilization: gpu.Known(57), Celsius: gpu.Known(61), Milliwatts: gpu.Known(250500),
			Millijoules: gpu.Known[uint64](9000), Processes: gpu.Known([]int{4242}),
		},
		NVLinks: []int{0}, PCIe: []string{"X"},
	}
	snapshot := gpu.Snapshot{Driver: "550.54.15", CUDAVersion: gpu.Known(12040), Fault: gpu.Fault{}, Devices: []gpu.Device{card}}
	fmt.Println("promoted fields:", card.Name, card.Celsius.Value, card.Unhealthy() == "")
	fmt.Println("HasMIG:", snapshot.HasMIG(), gpu.Snapshot{Devices: []gpu.Device{card, {State: gpu.State{MIG: true}}}}.HasMIG())
	for i, state := range []gpu.State{
		{}, {Lost: gpu.Fault{Code: int(15), Text: "GPU is lost"}}, {RemapFailed: true}, {UncorrectedECC: uint64(2)},
		{RecoveryAction: int(1)}, {HardwareXID: int(79)},
	} {
		fmt.Printf("Unhealthy %d: %q\n", i, state.Unhealthy())
	}

	var reading gpu.Reading[int]
	fmt.Println("IsZero:", reading.IsZero(), gpu.Reading[int]{Value: 0, Known: true}.IsZero())
	check(reading.UnmarshalYAML(func(target any) error { *target.(*int) = 5; return nil }))
	bare, err := reading.MarshalYAML()
	fmt.Println("YAML:", reading.Known, bare, err)
	return snapshot
}

func useSensor(snapshot gpu.Snapshot) {
	for i, options := range []sensor.Options{{}, {NoClassic: true}, {NoLive: true}} {
		var out strings.Builder
		check(sensor.Serve(strings.NewReader("\n\nquit\n\n"), &out, "node01", func() sensor.Report {
			return sensor.Report{Snapshot: snapshot, Options: options, Unusable: int(1), Consumable: "gpu", Free: int(3)}
		}))
		reports := out.String()
		fmt.Println("Serve with options", i, "- reports:", strings.Count(reports, "begin\n"),
			"classic:", strings.Contains(reports, "cuda.0.major:"), "live:", strings.Contains(reports, "cuda.0.util:"))
		if options == (sensor.Options{}) {
			fmt.Print(reports[:len(reports)/2])
		}
	}
	for _, a := range sensor.Attributes(1, sensor.Options{}) {
		fmt.Println("Attribute:", a.Name, a.Type, a.Relation, a.Meaning != "")
	}
}

func useComplexgen() {
	present, err := qconf.ParseComplexes(`#name shortcut type relop requestable consumable default urgency aapre
cuda.count n STRING == YES NO NONE 5 YES
card_model cuda.model STRING == YES NO NONE 0 NO
gpu g INT <= YES JOB 0 0 YES
`)
	check(err)
	for _, force := range []bool{false, true} {
		plan, err := complexgen.Install(present, complexgen.Definitions(0, sensor.Options{}), force)
		check(err)
		describe(fmt.Sprintf("Install with force %v:", force), plan)
		if force {
			describe("Remove:", complexgen.Remove(plan.Result, "gpu"))
		}
	}
	row := qconf.Complex{Name: "a"}
	describe("Plan:", complexgen.Plan{
		Result: qconf.ComplexList{}, Added: []string{}, Removed: []string{}, Replaced: []complexgen.Difference{},
		Kept: []complexgen.Difference{{Present: row, Wanted: row}}, Clashes: []complexgen.Clash{{Name: "b", Owner: "a"}},
	})
}

func describe(title string, plan complexgen.Plan) {
	fmt.Println(title, "changes", plan.Changes())
	for _, row := range plan.Result.Rows {
		fmt.Println(title, "has", row)
	}
	for _, name := range plan.Added {
		fmt.Println(title, "adds", name)
	}
	for _, name := range plan.Removed {
		fmt.Println(title, "removes", name)
	}
	for _, d := range plan.Replaced {
		fmt.Println(title, "replaces", d.Present, "with", d.Wanted)
	}
	for _, d := range plan.Kept {
		fmt.Printf("%s keeps %s as %q, not %q\n", title, d.Present.Name, d.Present.Type, d.Wanted.Type)
	}
	for _, clash := range plan.Clashes {
		fmt.Println(title, clash.Name, "clashes with", clash.Owner)
	}
}

func useQconf(dir string) {
	fmt.Print(qconf.ComplexList{ExtraColumns: []string{"aapre"}, Rows: []qconf.Complex{{
		Name: "gpu", Shortcut: "g", Type: "INT", Relation: "<=", Requestable: "YES", Consumable: "JOB",
		Default: "0", Urgency: "9", Extra: []string{"NO"},
	}}})
	_, err := qconf.ParseComplexes("too few columns\n")
	fmt.Println("ParseComplexes fails:", err != nil)

	ctx := context.Background()
	client := qconf.Client{Env: []string{"PATH=" + dir + ":/usr/bin:/bin"}, Timeout: time.Minute}
	list, err := client.Complexes(ctx)
	check(err)
	slots, found := list.Find("slots")
	_, foundByShortcut := list.Find("s")
	fmt.Println("Find:", slots, found, foundByShortcut)
	out, err := client.Run(ctx, "-sc")
	fmt.Printf("Run: %q %v\n", out, err)
	fmt.Println("Load:", client.Load(ctx, "-Mc", "complexes", list.String()), client.Load(ctx, "-Mc", "complexes", "") != nil)
	client.Timeout = time.Millisecond
	_, err = client.Run(ctx, "-sleep")
	fmt.Println("Run times out:", err != nil)
}
