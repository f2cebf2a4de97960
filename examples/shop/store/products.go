package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
)

// Product is a row of the catalogue.
type Product struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
}

func (p *Product) fields() []any { return []any{&p.ID, &p.Name, &p.Cents} }

// Products reads products in one query, leaving out those that do not exist.
func (s *Store) Products(ctx context.Context, ids []int64) (map[int64]Product, error) {
	list, err := json.Marshal(ids)
	if err != nil {
		return nil, err
	}
	found := make(map[int64]Product, len(ids))
	for p, err := range query(ctx, s.reader, (*Product).fields,
		`SELECT id, name, cents FROM products WHERE id IN (SELECT value FROM json_each(?))`, string(list)) {
		if err != nil {
			return nil, err
		}
		found[p.ID] = p
	}
	return found, nil
}

// PageOfIDs returns, in order, up to limit ids that are above after.
func (s *Store) PageOfIDs(ctx context.Context, after int64, limit int) ([]int64, error) {
	return collect(query(ctx, s.reader, column[int64], `SELECT id FROM products WHERE id > ? ORDER BY id LIMIT ?`, after, limit))
}

// AllIDs yields every id in decimal. The query runs only when it is iterated,
// as a filter's build requires.
func (s *Store) AllIDs(ctx context.Context) iter.Seq2[string, error] {
	return query(ctx, s.reader, column[string], `SELECT id FROM products`)
}

// ReserveID returns an id that it has never returned before.
func (s *Store) ReserveID(ctx context.Context) (id int64, err error) {
	err = s.writer.QueryRowContext(ctx, `INSERT INTO product_ids DEFAULT VALUES RETURNING id`).Scan(&id)
	return id, err
}

// Insert adds products, all or none.
func (s *Store) Insert(ctx context.Context, products ...Product) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		for _, p := range products {
			if _, err := tx.ExecContext(ctx, `INSERT INTO products VALUES (?, ?, ?)`, p.ID, p.Name, p.Cents); err != nil {
				return err
			}
		}
		return nil
	})
}

// Update replaces a product, or returns ErrNotFound.
func (s *Store) Update(ctx context.Context, p Product) error {
	row := s.writer.QueryRowContext(ctx, `UPDATE products SET name = ?, cents = ? WHERE id = ? RETURNING id`, p.Name, p.Cents, p.ID)
	return scanOne(row, ErrNotFound, &p.ID)
}

// Delete removes a product, if it exists.
func (s *Store) Delete(ctx context.Context, id int64) error {
	_, err := s.writer.ExecContext(ctx, `DELETE FROM products WHERE id = ?`, id)
	return err
}
