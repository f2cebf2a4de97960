// Package store is the shop's SQL. It knows nothing of Redis.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"net/url"

	_ "modernc.org/sqlite" // the driver
)

const schema = `
CREATE TABLE IF NOT EXISTS product_ids (id INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE IF NOT EXISTS products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS stock (
	product INTEGER NOT NULL, segment INTEGER NOT NULL, items INTEGER NOT NULL, fence INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (product, segment));
CREATE TABLE IF NOT EXISTS orders (
	number INTEGER PRIMARY KEY, product INTEGER NOT NULL, id TEXT NOT NULL,
	UNIQUE (product, id));
CREATE TABLE IF NOT EXISTS reports (tick INTEGER PRIMARY KEY, orders INTEGER NOT NULL);`

// ErrNotFound means that there is no such row.
var ErrNotFound = errors.New("not found")

// Store is a SQLite database, which several processes may share.
type Store struct {
	// SQLite has one writer at a time, and queueing for one connection is cheaper
	// than polling for its file lock.
	reader, writer *sql.DB
}

// Open opens the database file, creating it if need be.
func Open(ctx context.Context, path string) (*Store, error) {
	dsn := "file:" + url.PathEscape(path) +
		"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)"
	reader, err := openPool(dsn, 8)
	if err != nil {
		return nil, err
	}
	writer, err := openPool(dsn, 1)
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	s := &Store{reader: reader, writer: writer}
	if _, err := writer.ExecContext(ctx, schema); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
	}
	return s, nil
}

func openPool(dsn string, connections int) (*sql.DB, error) {
	db, err := sql.Open("sqlite", dsn)
	if err == nil {
		db.SetMaxOpenConns(connections)
		db.SetMaxIdleConns(connections)
	}
	return db, err
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// WriteReport records how many orders there are at a tick. A repeat changes nothing.
func (s *Store) WriteReport(ctx context.Context, tick int64) error {
	_, err := s.writer.ExecContext(ctx, `INSERT OR IGNORE INTO reports SELECT ?, count(*) FROM orders`, tick)
	return err
}

func (s *Store) transact(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has nothing to add to fn's or Commit's error
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// scanOne is row.Scan, with missing as the error for no row.
func scanOne(row *sql.Row, missing error, into ...any) error {
	err := row.Scan(into...)
	if errors.Is(err, sql.ErrNoRows) {
		return missing
	}
	return err
}

// query runs when it is iterated. fields says where a row's columns go.
func query[T any](ctx context.Context, db *sql.DB, fields func(*T) []any, text string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var row T
		rows, err := db.QueryContext(ctx, text, args...)
		if err != nil {
			yield(row, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if err := rows.Scan(fields(&row)...); !yield(row, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(row, err)
		}
	}
}

func column[T any](value *T) []any { return []any{value} }

func collect[T any](rows iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, nil
}
