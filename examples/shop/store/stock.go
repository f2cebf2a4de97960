package store

import (
	"context"
	"database/sql"
	"errors"
)

var (
	// ErrSaleExists means that the product is on sale already.
	ErrSaleExists = errors.New("the sale has already begun")
	// ErrFenced means that a later holder of the lock has claimed the segment.
	ErrFenced = errors.New("a later holder has claimed the stock")
)

// Order is the purchase of one item.
type Order struct {
	Number  int64  `json:"number"`
	Product int64  `json:"product"`
	ID      string `json:"id"` // chosen by the buyer
}

func (o *Order) fields() []any { return []any{&o.Number, &o.Product, &o.ID} }

// A Claim is a segment of stock as a lock's holder read it.
type Claim struct {
	Product int64
	Segment int
	Fence   uint64
	Items   int
}

// OpenSale splits items evenly over segments.
func (s *Store) OpenSale(ctx context.Context, product int64, items, segments int) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		for segment := range segments {
			share := items / segments
			if segment < items%segments {
				share++
			}
			row := tx.QueryRowContext(ctx, `INSERT OR IGNORE INTO stock (product, segment, items) VALUES (?, ?, ?) RETURNING items`,
				product, segment, share)
			if err := scanOne(row, ErrSaleExists, &share); err != nil {
				return err
			}
		}
		return nil
	})
}

// Stock returns the items left in each segment, or ErrNotFound if there is no sale.
func (s *Store) Stock(ctx context.Context, product int64) ([]int, error) {
	stock, err := collect(query(ctx, s.reader, column[int], `SELECT items FROM stock WHERE product = ? ORDER BY segment`, product))
	if err == nil && len(stock) == 0 {
		return nil, ErrNotFound
	}
	return stock, err
}

// Claim reads a segment and stamps it with the fence, so that no earlier holder
// can change it any more.
func (s *Store) Claim(ctx context.Context, product int64, segment int, fence uint64) (Claim, error) {
	c := Claim{Product: product, Segment: segment, Fence: fence}
	row := s.writer.QueryRowContext(ctx,
		`UPDATE stock SET fence = ?1 WHERE product = ?2 AND segment = ?3 AND fence < ?1 RETURNING items`, fence, product, segment)
	err := scanOne(row, ErrFenced, &c.Items)
	return c, err
}

// Sell takes one item from the claim and records the order, unless the segment
// has been claimed again since.
func (s *Store) Sell(ctx context.Context, c Claim, orderID string) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		row := tx.QueryRowContext(ctx, `UPDATE stock SET items = ? WHERE product = ? AND segment = ? AND fence = ? RETURNING items`,
			c.Items-1, c.Product, c.Segment, c.Fence)
		if err := scanOne(row, ErrFenced, &c.Items); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO orders (product, id) VALUES (?, ?)`, c.Product, orderID)
		return err
	})
}

// Order returns one order, or ErrNotFound.
func (s *Store) Order(ctx context.Context, product int64, id string) (Order, error) {
	var o Order
	row := s.reader.QueryRowContext(ctx, `SELECT number, product, id FROM orders WHERE product = ? AND id = ?`, product, id)
	err := scanOne(row, ErrNotFound, o.fields()...)
	return o, err
}

// Orders returns all of a product's orders, oldest first.
func (s *Store) Orders(ctx context.Context, product int64) ([]Order, error) {
	return collect(query(ctx, s.reader, (*Order).fields, `SELECT number, product, id FROM orders WHERE product = ? ORDER BY number`, product))
}
