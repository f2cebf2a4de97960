package store_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/redislua/redislua/examples/shop/store"
)

func TestAHolderThatWasPausedCannotSell(t *testing.T) {
	ctx := t.Context()
	expect := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	db, err := store.Open(ctx, filepath.Join(t.TempDir(), "odd? #name.db"))
	expect(err, nil)
	defer db.Close()
	expect(db.OpenSale(ctx, 1, 3, 2), nil)

	paused, err := db.Claim(ctx, 1, 1, 100)
	expect(err, nil)
	current, err := db.Claim(ctx, 1, 1, 101)
	expect(err, nil)
	expect(db.Sell(ctx, paused, "late"), store.ErrFenced)
	expect(db.Sell(ctx, current, "in time"), nil)
	_, err = db.Claim(ctx, 1, 1, 100)
	expect(err, store.ErrFenced)

	_, err = db.Order(ctx, 1, "late")
	expect(err, store.ErrNotFound)
	if stock, err := db.Stock(ctx, 1); !slices.Equal(stock, []int{2, 0}) {
		t.Errorf("the stock is %v, %v; want [2 0]", stock, err)
	}
}
