package complexgen_test

import (
	"errors"
	"fmt"
	"log"

	"gpusensor/complexgen"
	"gpusensor/qconf"
	"gpusensor/sensor"
)

// With a real cell, the list comes from [qconf.Client.Complexes], and the result goes to
// [qconf.Client.Load] with the option -Mc.
func ExampleInstall() {
	present, err := qconf.ParseComplexes("slots s INT <= YES YES 1 1000\n")
	if err != nil {
		log.Fatal(err)
	}
	plan, err := complexgen.Install(present, complexgen.Definitions(4, sensor.Options{}), false)
	if err != nil {
		log.Fatal(err)
	}
	added, _ := plan.Result.Find("cuda.count")
	fmt.Println(added)
	fmt.Println(plan.Changes(), plan.Err())
	// Output:
	// cuda.count cuda.count INT <= YES NO 0 0
	// true <nil>
}

func ExampleConflictError() {
	present, err := qconf.ParseComplexes("cuda.count cc STRING == YES NO NONE 0\n")
	if err != nil {
		log.Fatal(err)
	}
	plan, err := complexgen.Install(present, complexgen.Definitions(4, sensor.Options{}), false)
	if err != nil {
		log.Fatal(err)
	}
	if conflict, ok := errors.AsType[*complexgen.ConflictError](plan.Err()); ok {
		fmt.Println(conflict.Name, "is already a", conflict.Present.Type)
	}
	// Output: cuda.count is already a STRING
}
