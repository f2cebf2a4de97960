package getorlock

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/watchdog"
)

// leaseTTL is how long a load's or a write's lease outlives its process.
const leaseTTL = 2 * time.Second

// Replies of get_or_lock.lua; begin_write.lua uses locked too.
const (
	hit = iota + 1
	locked
	loadedElsewhere
	beingWritten
	heldOff
	gaveUp
	newerVersion
)

// Replies of fill.lua.
const (
	refused = 0
	stored  = 1
)

var (
	getOrLockScript  = builtin("get_or_lock")
	fillScript       = builtin("fill")
	abandonScript    = builtin("abandon")
	renewScript      = builtin("renew_lease")
	setScript        = builtin("set")
	invalidateScript = builtin("invalidate")
	beginWriteScript = builtin("begin_write")
	slideScript      = builtin("slide")
)

func builtin(name string) *engine.Script { return (*engine.Script)(redislua.Builtin(name)) }

// A protocol makes one cache's script calls.
type protocol struct {
	core    *core.Core
	wake    string
	evict   string
	stale   string // ms to keep a value past its TTL
	process string
	jitter  float64

	lockArgs, fillArgs []string
}

func newProtocol(c *core.Core, name string, stale time.Duration, jitter float64) *protocol {
	p := &protocol{
		core: c, wake: c.Hub.Wake(), evict: c.Keys.Evict(name),
		stale: engine.Millis(stale), process: newToken(), jitter: jitter,
	}
	p.lockArgs, p.fillArgs = []string{engine.Millis(leaseTTL), p.process}, []string{p.wake, p.stale}
	return p
}

// newToken returns 8 of a uuid's random bytes.
func newToken() string {
	id := uuid.New()
	copy(id[6:8], id[14:])
	return string(id[:8])
}

// A record is an entry about to be stored.
type record struct {
	kind    byte
	ttl     time.Duration
	cut     int64 // millionths of the TTL
	payload string
}

func (p *protocol) record(kind byte, ttl time.Duration, payload string) record {
	return record{kind: kind, ttl: ttl, cut: p.cut(), payload: payload}
}

func (p *protocol) cut() int64 { return int64(rand.Float64() * p.jitter * 1e6) }

// life is at most the time for which the record will be fresh, in milliseconds.
func (r record) life() int64 { return int64(float64(r.ttl.Milliseconds()) * (1 - float64(r.cut)/1e6)) }

func (r record) appendTo(args []string) []string {
	ttl := "0"
	if r.ttl != Forever {
		ttl = decimal(r.ttl.Milliseconds())
	}
	return append(args, string([]byte{r.kind}), ttl, decimal(r.cut), r.payload)
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func (p *protocol) getOrLock(key, token string, replace, round int64) engine.Request {
	return engine.Request{Script: getOrLockScript, Key: key, Shared: p.lockArgs, Args: []string{token, decimal(replace), decimal(round)}}
}

func (p *protocol) beginWrite(key, token string) engine.Request {
	return engine.Request{Script: beginWriteScript, Key: key, Shared: []string{p.evict, p.lockArgs[0]}, Args: []string{token}, Confirm: true}
}

func (p *protocol) set(key, token string, r record, notAfter int64, again string) engine.Request {
	return engine.Request{
		Script: setScript, Key: key, Shared: []string{p.wake, p.evict, p.stale, again},
		Args:    r.appendTo(append(make([]string, 0, 6), decimal(notAfter), token)),
		Confirm: true, Once: again == "0",
	}
}

func (p *protocol) invalidate(key string, holdOff time.Duration) engine.Request {
	return engine.Request{Script: invalidateScript, Key: key, Shared: []string{p.wake, p.evict, engine.Millis(holdOff)}, Confirm: true}
}

func (p *protocol) slide(key string, ttl, maxAge time.Duration) engine.Request {
	return engine.Request{
		Script: slideScript, Key: key, Args: []string{decimal(p.cut())},
		Shared: []string{decimal(ttl.Milliseconds()), decimal(maxAge.Milliseconds()), p.stale},
	}
}

// A lease is the right to store one entry.
type lease struct {
	protocol *protocol
	entry    string // its key
	token    string
	write    bool // for Update: the replicas must confirm each step
	watched  watchdog.Lease
}

// keep has the watchdog renew the lease, which was granted after the given moment.
func (l *lease) keep(holder watchdog.Holder, from mono.Time) {
	l.protocol.core.Watchdog.Watch(&l.watched, holder, watchdog.Terms{From: from, Granted: leaseTTL, TTL: leaseTTL})
}

// letGo stops the renewals, and reports whether the lease had not been lost.
func (l *lease) letGo() bool {
	return l.protocol.core.Watchdog.Forget(&l.watched) && !l.watched.Overdue()
}

// Renewal implements half of watchdog.Holder.
func (l *lease) Renewal(time.Duration) engine.Request {
	return engine.Request{Script: renewScript, Key: l.entry, Shared: l.protocol.lockArgs[:1], Args: []string{l.token}, Confirm: l.write}
}

func (l *lease) fill(r record) engine.Request {
	return engine.Request{
		Script: fillScript, Key: l.entry, Shared: l.protocol.fillArgs,
		Args: r.appendTo(append(make([]string, 0, 5), l.token)), Confirm: l.write,
	}
}

// abandon ends the lease. A failure counts towards ending the others' wait.
func (l *lease) abandon(failed bool) engine.Request {
	args := []string{l.token, ""}
	if failed {
		args[1] = l.protocol.process
	}
	return engine.Request{Script: abandonScript, Key: l.entry, Shared: l.protocol.fillArgs[:1], Args: args, Confirm: l.write}
}

// abandonLater ends a lease that this process may hold. If that fails, it lapses.
func (l *lease) abandonLater() {
	c, request := l.protocol.core, l.abandon(false)
	c.Tasks.Go(func() { c.One(context.Background(), request) })
}
