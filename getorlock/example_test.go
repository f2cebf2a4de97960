package getorlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

type Product struct {
	ID   int64
	Name string
}

func loadProduct(_ context.Context, id int64) (Product, error) {
	if id > 2 {
		return Product{}, getorlock.ErrNotFound
	}
	return Product{ID: id, Name: "kettle"}, nil
}

func productCache() (*getorlock.Cache[int64, Product], func()) {
	runner, stop := redistest.ExampleRunner()
	products, err := getorlock.New(runner, getorlock.Config[int64, Product]{Name: "products", Load: loadProduct})
	if err != nil {
		log.Fatal(err)
	}
	return products, stop
}

func Example() {
	runner, stop := redistest.ExampleRunner() // in a program: redislua.New
	defer stop()
	products, err := getorlock.New(runner, getorlock.Config[int64, Product]{
		Name: "products",
		TTL:  10 * time.Minute,
		Load: loadProduct,
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(products.Get(context.Background(), 1))
	_, err = products.Get(context.Background(), 404)
	fmt.Println(errors.Is(err, getorlock.ErrNotFound))
	// Output:
	// {1 kettle} <nil>
	// true
}

func ExampleCache_GetMany() {
	products, stop := productCache()
	defer stop()
	fmt.Println(products.GetMany(context.Background(), []int64{1, 2, 404}))
	// Output: map[1:{1 kettle} 2:{2 kettle}] <nil>
}

func ExampleCache_Lookup() {
	products, stop := productCache()
	defer stop()
	for range 2 {
		result, err := products.Lookup(context.Background(), 1)
		fmt.Println(result.Source, result.Stale, err)
	}
	// Output:
	// loader false <nil>
	// redis false <nil>
}

func ExampleCache_Set() {
	products, stop := productCache()
	defer stop()
	ctx := context.Background()
	if err := products.Set(ctx, 3, Product{ID: 3, Name: "toaster"}, getorlock.WithTTL(time.Hour)); err != nil {
		panic(err)
	}
	fmt.Println(products.Get(ctx, 3))
	// Output: {3 toaster} <nil>
}

func ExampleCache_Invalidate() {
	products, stop := productCache()
	defer stop()
	ctx := context.Background()
	fmt.Println(products.Get(ctx, 1))
	// Commit a change to the row, and then:
	if err := products.Invalidate(ctx, 1); err != nil {
		panic(err)
	}
	result, err := products.Lookup(ctx, 1)
	fmt.Println(result.Source, err)
	// Output:
	// {1 kettle} <nil>
	// loader <nil>
}

func ExampleCache_Update() {
	products, stop := productCache()
	defer stop()
	ctx := context.Background()
	_, err := products.Update(ctx, 1, func(context.Context) (Product, error) {
		// Write to the database here, and return the row as committed.
		return Product{ID: 1, Name: "steel kettle"}, nil
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(products.Get(ctx, 1))
	// Output: {1 steel kettle} <nil>
}

func ExampleCache_Warm() {
	products, stop := productCache()
	defer stop()
	ids := func(yield func(int64, error) bool) { _ = yield(1, nil) && yield(2, nil) }
	fmt.Println(products.Warm(context.Background(), ids, func(done int) { fmt.Println(done, "done") }))
	// Output:
	// 2 done
	// <nil>
}

func ExampleCache_GetOrLock() {
	products, stop := productCache()
	defer stop()
	ctx := context.Background()
	for range 2 {
		product, ticket, err := products.GetOrLock(ctx, 1)
		if ticket != nil {
			product = Product{ID: 1, Name: "loaded by the caller"}
			err = ticket.Fill(ctx, product)
		}
		fmt.Println(product.Name, ticket != nil, err)
	}
	// Output:
	// loaded by the caller true <nil>
	// loaded by the caller false <nil>
}
