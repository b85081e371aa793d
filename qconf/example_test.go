package qconf_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"gpusensor/qconf"
)

func ExampleParseComplexes() {
	list, err := qconf.ParseComplexes(`#name shortcut type relop requestable consumable default urgency
gpu   g        INT  <=    YES         JOB        0       0
slots s        INT  <=    YES         YES        1       1000
`)
	if err != nil {
		log.Fatal(err)
	}
	if row, found := list.Find("gpu"); found {
		fmt.Println(row.Type, row.Consumable)
	}
	// Output: INT JOB
}

func ExampleClient_Complexes() {
	list, err := qconf.Client{}.Complexes(context.Background())
	switch {
	case errors.Is(err, qconf.ErrUnreachable), errors.Is(err, qconf.ErrTimeout):
		fmt.Println("qmaster does not answer; try again later")
	case err != nil:
		log.Fatal(err)
	default:
		fmt.Println(len(list.Rows), "complexes")
	}
}
