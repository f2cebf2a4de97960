package bloomlua_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/internal/redistest"
)

func Example() {
	ctx := context.Background()
	runner, done := redistest.ExampleRunner()
	defer done()

	filter, err := bloomlua.New(runner, "products")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(filter.Check(ctx, "1"))

	ids := func(yield func(string, error) bool) { _ = yield("1", nil) && yield("2", nil) }
	if err := filter.Ensure(ctx, bloomlua.Size{Capacity: 10_000}, ids); err != nil {
		log.Panic(err)
	}
	if err := filter.Add(ctx, "3"); err != nil {
		log.Panic(err)
	}
	fmt.Println(filter.CheckMany(ctx, []string{"1", "3", "4"}))
	// Output:
	// unknown <nil>
	// [maybe maybe absent] <nil>
}

func ExampleFilter_Build() {
	ctx := context.Background()
	runner, done := redistest.ExampleRunner()
	defer done()

	filter, _ := bloomlua.New(runner, "products")
	ids := func(yield func(string, error) bool) { yield("1", nil) }
	reporting := filter.WithProgress(func(p bloomlua.Progress) { fmt.Println(p.Items, "read,", p.Uploaded, "bytes sent") })
	if err := reporting.Build(ctx, bloomlua.Size{Capacity: 1000, FalsePositiveRate: 0.001}, ids); err != nil {
		log.Panic(err)
	}
	stats, _ := filter.Stats(ctx)
	fmt.Println(stats.Ready, stats.Count)
	// Output:
	// 1 read, 1984 bytes sent
	// true 1
}

func ExampleFilter_Reserve() {
	ctx := context.Background()
	runner, done := redistest.ExampleRunner()
	defer done()

	filter, _ := bloomlua.New(runner, "products")
	release, err := filter.Reserve(ctx, "7")
	if err != nil {
		log.Panic(err)
	}
	defer release() // after the insert

	// A build that reads the table before the insert keeps the id all the same.
	if err := filter.Build(ctx, bloomlua.Size{Capacity: 1000}, nil); err != nil {
		log.Panic(err)
	}
	fmt.Println(filter.Check(ctx, "7"))
	// Output: maybe <nil>
}
