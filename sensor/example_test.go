package sensor_test

import (
	"fmt"
	"log"
	"strings"

	"gpusensor/gpu"
	"gpusensor/sensor"
)

// A real load sensor passes os.Stdin and os.Stdout, and reads a new snapshot for each report.
func ExampleServe() {
	card := gpu.Device{Properties: gpu.Properties{Name: "Tesla T4"}, State: gpu.State{Celsius: gpu.Known(41)}}
	next := func() sensor.Report {
		return sensor.Report{Snapshot: gpu.Snapshot{Devices: []gpu.Device{card}}}
	}
	var report strings.Builder
	if err := sensor.Serve(strings.NewReader("\nquit\n"), &report, "node01", next); err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(report.String()) {
		if strings.Contains(line, ":cuda.count:") || strings.Contains(line, ":cuda.model:") {
			fmt.Print(line)
		}
	}
	// Output:
	// node01:cuda.count:1
	// node01:cuda.model:Tesla_T4
}

func ExampleAttributes() {
	for _, attribute := range sensor.Attributes(2, sensor.Options{}) {
		if strings.HasSuffix(attribute.Name, ".util") {
			fmt.Println(attribute.Name, attribute.Type, attribute.Relation)
		}
	}
	// Output:
	// cuda.0.util INT >=
	// cuda.1.util INT >=
}
