package getorlock_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

func ExampleFilter() {
	ctx := context.Background()
	runner, stop := redistest.ExampleRunner()
	defer stop()

	ids, _ := bloomlua.New(runner, "product-ids")
	everyID := func(yield func(string, error) bool) { _ = yield("1", nil) && yield("2", nil) }
	if err := ids.Ensure(ctx, bloomlua.Size{Capacity: 10_000}, everyID); err != nil {
		log.Panic(err)
	}
	products, _ := getorlock.New(runner, getorlock.Config[int64, Product]{Name: "products", Load: loadProduct, Filter: ids})

	result, err := products.Lookup(ctx, 404)
	fmt.Println(result.Source, err, products.Stats().Loads)
	// Output: filter getorlock: not found 0
}

func ExampleLocalConfig() {
	runner, stop := redistest.ExampleRunner()
	defer stop()
	products, _ := getorlock.New(runner, getorlock.Config[int64, Product]{
		Name: "products", Load: loadProduct, Local: getorlock.LocalConfig{Size: 10_000},
	})

	// The tier serves once it knows that it hears of every write.
	var result getorlock.Result[Product]
	for i := 0; i < 6000 && result.Source != getorlock.FromLocal; i++ {
		time.Sleep(10 * time.Millisecond)
		result, _ = products.Lookup(context.Background(), 1)
	}
	fmt.Println(result.Value, result.Source)
	// Output: {1 kettle} local
}

func ExampleCache_InvalidateFor() {
	ctx := context.Background()
	products, stop := productCache()
	defer stop()

	// The database's replicas may be a minute behind, so cache nothing that is read meanwhile.
	if err := products.InvalidateFor(ctx, time.Minute, 1); err != nil {
		log.Panic(err)
	}
	for range 2 {
		result, _ := products.Lookup(ctx, 1)
		fmt.Println(result.Source)
	}
	// Output:
	// loader
	// loader
}

func ExampleChooseTTL() {
	runner, stop := redistest.ExampleRunner()
	defer stop()
	tokens, _ := getorlock.New(runner, getorlock.Config[string, string]{
		Name: "tokens",
		Load: func(ctx context.Context, service string) (string, error) {
			token, validFor := "secret", 20*time.Minute
			return token, getorlock.ChooseTTL(ctx, service, validFor)
		},
	})
	fmt.Println(tokens.Get(context.Background(), "billing"))
	// Output: secret <nil>
}
