package main

import (
	"context"
	"errors"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/getorlock"
)

const pageSize = 20

// A catalog is the products, read from memory, then Redis, then the database.
// A filter of the ids that exist keeps requests for others from the database.
type catalog struct {
	db       *store.Store
	ids      *bloomlua.Filter
	products *getorlock.Cache[int64, store.Product]
}

func newCatalog(runner *redislua.Runner, db *store.Store) (*catalog, error) {
	ids, err := bloomlua.New(runner, "product-ids")
	if err != nil {
		return nil, err
	}
	products, err := getorlock.New(runner, getorlock.Config[int64, store.Product]{
		Name:         "products",
		LoadMany:     db.Products,
		TTL:          10 * time.Minute,
		StaleIfError: time.Hour,
		Filter:       ids,
		Local:        getorlock.LocalConfig{Size: 10_000},
		Validate: func(id int64) error {
			if id < 1 {
				return errors.New("ids begin at 1")
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	return &catalog{db: db, ids: ids, products: products}, nil
}

// ensureFilter builds the filter if Redis lacks it. Until then every id is let through.
func (c *catalog) ensureFilter(ctx context.Context) error {
	return c.ids.Ensure(ctx, bloomlua.Size{Capacity: 100_000}, c.db.AllIDs(ctx))
}

// page takes the order from the database's index, and the rows from the cache in one batch.
func (c *catalog) page(ctx context.Context, after int64) ([]store.Product, error) {
	ids, err := c.db.PageOfIDs(ctx, after, pageSize)
	if err != nil {
		return nil, err
	}
	found, err := c.products.GetMany(ctx, ids)
	if err != nil {
		return nil, err
	}
	page := make([]store.Product, 0, len(ids))
	for _, id := range ids {
		if p, ok := found[id]; ok {
			page = append(page, p)
		}
	}
	return page, nil
}

// create reserves the id first, so that the filter has it before the row exists,
// and a crash cannot leave the row hidden.
func (c *catalog) create(ctx context.Context, p store.Product) (store.Product, error) {
	var err error
	if p.ID, err = c.db.ReserveID(ctx); err != nil {
		return p, err
	}
	return p, c.write(ctx, p.ID, &p, func(ctx context.Context) error { return c.db.Insert(ctx, p) })
}

func (c *catalog) update(ctx context.Context, p store.Product) error {
	return c.write(ctx, p.ID, &p, func(ctx context.Context) error { return c.db.Update(ctx, p) })
}

func (c *catalog) remove(ctx context.Context, id int64) error {
	return c.write(ctx, id, nil, func(ctx context.Context) error { return c.db.Delete(ctx, id) })
}

// write runs commit and caches the row as that leaves it: nil for no row. Once
// the commit is made the write has succeeded, since the cache has dropped the
// old row before it, and retries by itself whatever it still owes Redis.
func (c *catalog) write(ctx context.Context, id int64, row *store.Product, commit func(context.Context) error) error {
	_, err := c.products.Update(ctx, id, func(ctx context.Context) (store.Product, error) {
		if err := commit(ctx); err != nil {
			return store.Product{}, err
		}
		if row == nil {
			return store.Product{}, getorlock.ErrNotFound
		}
		return *row, nil
	})
	if errors.Is(err, getorlock.ErrOwed) || row == nil && errors.Is(err, getorlock.ErrNotFound) {
		return nil
	}
	return err
}
