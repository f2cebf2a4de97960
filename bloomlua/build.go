package bloomlua

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/feature"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/watchdog"
	"github.com/redislua/redislua/internal/wire"
)

const (
	buildLease    = 5 * time.Second
	pause         = 50 * time.Millisecond
	progressEvery = 1 << 16   // items
	uploadPiece   = 128 << 10 // bytes, for about a millisecond
)

// Replies of bloom_build_begin.
const (
	started = 1
	busy    = 2
	kept    = 3
)

var (
	beginScript = feature.Script("bloom_build_begin")
	putScript   = feature.Script("bloom_build_put")
	renewScript = feature.Script("bloom_build_renew")
	endScript   = feature.Script("bloom_build_end")

	errBuildLost = errors.New("bloomlua: the new filter was dropped, evicted or left unrenewed; the old one is unchanged, so build again")
)

// Progress is how far a build has come. It reads all items, then uploads.
type Progress struct {
	Items    uint64 // read so far
	Uploaded uint64 // bytes, of Bytes
	Bytes    uint64
}

// WithProgress returns a handle to the same filter whose builds call fn as they go, on their own goroutine.
func (f *Filter) WithProgress(fn func(Progress)) *Filter {
	reporting := *f
	reporting.progress = fn
	return &reporting
}

// Build makes the filter from items, or empty if items is nil. It needs about
// the filter's size in memory.
//
// An existing filter answers until the new one replaces it atomically, and
// whatever any process adds meanwhile is kept, so Build also resizes a filter
// and makes it forget deleted rows. If Build fails, the old one stays.
//
// Run the database query inside the iterator, and on the primary: Build relies
// on it to see every row committed before the iterator was called.
func (f *Filter) Build(ctx context.Context, s Size, items iter.Seq2[string, error]) error {
	return f.build(ctx, s, items, false)
}

// Ensure builds the filter unless there is one with at least that capacity and
// at most that rate. When many processes call it together, one builds and the
// others wait.
func (f *Filter) Ensure(ctx context.Context, s Size, items iter.Seq2[string, error]) error {
	if items == nil {
		return errors.New("bloomlua: Ensure's items are nil, so it would replace a lost filter with one that denies every row; " +
			"pass the query, or use Build for an empty filter")
	}
	return f.build(ctx, s, items, true)
}

func (f *Filter) build(ctx context.Context, s Size, items iter.Seq2[string, error], ifNeeded bool) error {
	shape, err := s.shape()
	if err != nil {
		return err
	}
	b := &builder{Filter: f, shape: shape, id: uuid.NewString()}
	for {
		reply, err := b.begin(ctx, ifNeeded)
		switch status := reply.At(0).Int; {
		case err != nil:
			f.core.Later(b.Renewal(0))
			return f.wrap("build", err)
		case status == started:
			return f.wrap("build", b.complete(ctx, items))
		case status == kept:
			return nil
		case status != busy:
			return f.wrap("build", errNewer)
		case !ifNeeded:
			return f.wrap("build", ErrBuilding)
		case !tasks.Sleep(ctx, pause):
			return f.wrap("wait for", ctx.Err())
		}
	}
}

// A builder makes one successor of a filter.
type builder struct {
	*Filter
	shape  shape
	id     string
	lease  watchdog.Lease
	cancel context.CancelCauseFunc
	sent   mono.Time // the latest step
	done   Progress
}

// begin allocates the successor whole. Growing it in pieces would pause Redis for
// as long, and many times, since it then moves the string again and again.
func (b *builder) begin(ctx context.Context, ifNeeded bool) (wire.Reply, error) {
	keep := "0"
	if ifNeeded {
		keep = "1"
	}
	s := b.shape
	allocation := buildLease * time.Duration(s.blocks) / maxBlocks // at worst
	return b.insist(ctx, allocation, confirmed(beginScript, b.keys[:2], b.id, engine.Millis(buildLease),
		decimal(s.blocks), strconv.Itoa(s.probes), decimal(s.Capacity), strconv.FormatFloat(s.FalsePositiveRate, 'g', -1, 64), keep))
}

// insist repeats a step for some time while Redis is unavailable.
func (b *builder) insist(ctx context.Context, patience time.Duration, step engine.Request) (wire.Reply, error) {
	for start := mono.Now(); ; {
		b.sent = mono.Now()
		got := b.core.One(ctx, step)
		if !errors.Is(got.Err, redislua.ErrUnavailable) || mono.Since(start) > patience || !tasks.Sleep(ctx, pause) {
			return got.Reply, got.Err
		}
	}
}

func (b *builder) complete(ctx context.Context, items iter.Seq2[string, error]) (err error) {
	ctx, b.cancel = context.WithCancelCause(ctx)
	b.core.Watchdog.Watch(&b.lease, b, watchdog.Terms{From: b.sent, Granted: buildLease, TTL: buildLease})
	switched := false
	defer func() {
		if cause := context.Cause(ctx); err != nil && errors.Is(cause, errBuildLost) {
			err = cause
		}
		if b.core.Watchdog.Forget(&b.lease); !switched {
			b.abort(ctx)
		}
		b.cancel(nil)
	}()

	bits, err := b.scan(ctx, items)
	if err != nil {
		return err
	}
	if err := b.upload(ctx, bits); err != nil {
		return err
	}
	// The switch takes the successor away, which a renewal would take for a loss.
	b.core.Watchdog.Forget(&b.lease)
	got := b.core.One(ctx, confirmed(endScript, b.keys[:2], b.id, decimal(b.done.Items)))
	if got.Err != nil {
		return got.Err
	}
	if switched = got.Reply.At(0).Int == 1; !switched {
		return errBuildLost
	}
	b.warnIfFull(ctx, got.Reply)
	return nil
}

func (b *builder) scan(ctx context.Context, items iter.Seq2[string, error]) ([]byte, error) {
	m := newBitmap(b.shape)
	b.done.Bytes = uint64(len(m.bits))
	defer m.flush()
	if err := b.keepReserved(ctx, m); err != nil || items == nil {
		return m.bits, err
	}
	for item, err := range items {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, fmt.Errorf("reading the items: %w", err)
		}
		m.add(item)
		if b.done.Items++; b.done.Items%progressEvery == 0 {
			b.report()
		}
	}
	return m.bits, nil
}

func (b *builder) upload(ctx context.Context, bits []byte) error {
	for piece := range slices.Chunk(bits, uploadPiece) {
		if slices.ContainsFunc(piece, func(b byte) bool { return b != 0 }) {
			if err := b.put(ctx, headerBytes+b.done.Uploaded, string(piece)); err != nil {
				return err
			}
		}
		b.done.Uploaded += uint64(len(piece))
		b.report()
	}
	return nil
}

func (b *builder) put(ctx context.Context, offset uint64, piece string) error {
	reply, err := b.insist(ctx, buildLease, confirmed(putScript, b.keys[1:], b.id, decimal(offset), piece))
	if err == nil && reply.At(0).Int != 1 {
		return errBuildLost
	}
	return err
}

func (b *builder) report() {
	if b.progress != nil {
		b.progress(b.done)
	}
}

// abort removes the successor before Build returns, so that another can start at
// once, unless the caller has no time left for that.
func (b *builder) abort(ctx context.Context) {
	if ctx.Err() != nil || b.core.One(ctx, b.Renewal(0)).Err != nil {
		b.core.Later(b.Renewal(0))
	}
}

// Renewal implements watchdog.Holder. With no ttl, it removes the successor.
func (b *builder) Renewal(ttl time.Duration) engine.Request {
	return engine.Request{Script: renewScript, Key: b.keys[1], Args: []string{b.id, engine.Millis(ttl)}}
}

// Lost implements watchdog.Holder.
func (b *builder) Lost(cause error) { b.cancel(fmt.Errorf("%w: %w", errBuildLost, cause)) }

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }
