package bloomlua

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/feature"
)

// reserveFor is how long a reservation outlives its process.
const reserveFor = 24 * time.Hour

var (
	reserveScript  = feature.Script("bloom_reserve")
	reservedScript = feature.Script("bloom_build_reserved")
)

// Reserve adds an item before its row is committed, so that the row is not hidden
// if the process dies just after the commit. Every build keeps the item until
// release is called, or for 24 hours. Call release after the commit or the rollback.
func (f *Filter) Reserve(ctx context.Context, item string) (release func(), err error) {
	ticket := []string{hashes([]string{item}) + core.NewToken()}
	request := func(d time.Duration) engine.Request {
		return engine.Request{Script: reserveScript, Key: f.reserved, Shared: []string{engine.Millis(d)}, Args: ticket, Confirm: d > 0}
	}
	release = func() { f.core.Later(request(0)) }

	// In this order, a build that misses the reservation has begun before the add.
	if err = f.wrap("reserve in", f.core.One(ctx, request(reserveFor)).Err); err == nil {
		err = f.Add(ctx, item)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// keepReserved adds the reserved items. One that is released before this has seen
// it is in the database by now, and so the scan must come afterwards.
func (b *builder) keepReserved(ctx context.Context, m *bitmap) error {
	reply, err := b.insist(ctx, buildLease, engine.Request{Script: reservedScript, Key: b.reserved})
	if err != nil {
		return err
	}
	if reply.At(0).Int != 1 {
		return errors.New("bloomlua: a newer version of redislua has reserved items; upgrade this process")
	}
	for hash := range slices.Chunk([]byte(reply.At(1).Str), hashBytes) {
		m.addHash(binary.BigEndian.Uint64(hash))
	}
	return nil
}
