// Package sale sells limited stock to many buyers, from many processes.
//
// A purchase reads the stock, waits for a payment, and writes the stock. A lock
// keeps others out meanwhile, with no transaction held open. The stock is split
// into segments so that several purchases run at once, and the database checks
// the lock's fence, so that a holder that was paused cannot oversell.
package sale

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/lock"
)

// Segments is how many purchases of one product can run at once.
const Segments = 4

// ErrSoldOut means that no item is left.
var ErrSoldOut = errors.New("sold out")

// Seller takes orders.
type Seller struct {
	DB     *store.Store
	Locker *lock.Locker
	// Authorize reserves the buyer's money while an item is held for them. It
	// may be repeated for an order, and the order may still fail after it.
	Authorize func(ctx context.Context, orderID string) error
}

// LockName names the lock on a product's stock.
func LockName(product int64) string { return fmt.Sprintf("stock:%d", product) }

// Buy sells one item. Repeating an order id, at any time and in any process,
// returns the same order and takes no second item.
func (s *Seller) Buy(ctx context.Context, product int64, orderID string) (store.Order, error) {
	err := s.Locker.Once(ctx, fmt.Sprintf("order:%d:%s", product, orderID), time.Hour, func(ctx context.Context) error {
		// Once forgets after an hour, or if a process dies just after its commit.
		if _, err := s.DB.Order(ctx, product, orderID); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		for {
			if err := s.sellFromASegment(ctx, product, orderID); !errors.Is(err, errSegmentEmpty) {
				return err
			}
		}
	})
	if err != nil && !errors.Is(err, lock.ErrAlreadyDone) {
		return store.Order{}, err
	}
	return s.DB.Order(ctx, product, orderID)
}

var errSegmentEmpty = errors.New("the segment ran out during the wait")

func (s *Seller) sellFromASegment(ctx context.Context, product int64, orderID string) error {
	stock, err := s.DB.Stock(ctx, product)
	if err != nil {
		return err
	}
	var empty []int
	for segment, items := range stock {
		if items == 0 {
			empty = append(empty, segment)
		}
	}
	if len(empty) == len(stock) {
		return ErrSoldOut
	}
	return s.Locker.Do(ctx, LockName(product), func(ctx context.Context, lease *lock.Lease) error {
		claim, err := s.DB.Claim(ctx, product, lease.Segment(), lease.Fence())
		if err != nil {
			return err
		}
		if claim.Items == 0 {
			return errSegmentEmpty
		}
		if err := s.Authorize(ctx, orderID); err != nil {
			return err
		}
		return s.DB.Sell(ctx, claim, orderID)
	}, lock.Segments(len(stock), empty...))
}
