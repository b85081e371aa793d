package live_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpusensor/gpu/live"
)

func ExampleRead() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	snapshot, err := live.Read(ctx)
	switch {
	case errors.Is(err, live.ErrNoDriver):
		fmt.Println("no GPUs here")
	case err != nil:
		fmt.Println(err)
	}
	for index, card := range snapshot.Devices {
		fmt.Println(index, card.Name, card.UUID)
	}
}
