package getorlock

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/feature"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/watchdog"
)

// leaseTTL is how long a load's or a write's lease outlives its process.
const leaseTTL = 2 * time.Second

var leaseMillis = engine.Millis(leaseTTL)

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
	getOrLockScript  = feature.Script("get_or_lock")
	fillScript       = feature.Script("fill")
	abandonScript    = feature.Script("abandon")
	renewScript      = feature.Script("renew_lease")
	setScript        = feature.Script("set")
	invalidateScript = feature.Script("invalidate")
	beginWriteScript = feature.Script("begin_write")
	slideScript      = feature.Script("slide")
)

// A protocol makes one cache's script calls.
type protocol struct {
	core    *core.Core
	wake    string
	evict   string
	stale   string // ms to keep a value past its TTL
	process string
	jitter  float64
}

func newProtocol(c *core.Core, name string, stale time.Duration, jitter float64) *protocol {
	return &protocol{
		core: c, wake: c.Hub.Wake(), evict: c.Keys.Evict(name),
		stale: engine.Millis(stale), process: core.NewToken(), jitter: jitter,
	}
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

func (r record) millis() string {
	if r.ttl == Forever {
		return "0"
	}
	return decimal(r.ttl.Milliseconds())
}

// arguments returns the kind and the value as the scripts take them. Lua hashes
// every string that it makes, so a large value brings room for its header.
func (r record) arguments() (kind, value string) {
	const large = 2 << 10
	if len(r.payload) < large {
		return string([]byte{r.kind}), r.payload
	}
	return string([]byte{r.kind, '+'}), string(make([]byte, headerBytes)) + r.payload
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// call returns a request for one key, whose last `own` arguments are not shared with other keys.
func call(script *engine.Script, key string, own int, args ...string) engine.Request {
	return engine.Request{Script: script, Key: key, Shared: args[:len(args)-own], Args: args[len(args)-own:]}
}

func confirmed(r engine.Request, confirm bool) engine.Request {
	r.Confirm = confirm
	return r
}

func (p *protocol) getOrLock(key, token string, replace, round int64) engine.Request {
	waited := "-1"
	if round >= 0 {
		waited = decimal(round)
	}
	return call(getOrLockScript, key, 1, leaseMillis, p.process, decimal(replace), waited, token)
}

func (p *protocol) beginWrite(key, token string) engine.Request {
	return confirmed(call(beginWriteScript, key, 1, p.evict, leaseMillis, token), true)
}

func (p *protocol) set(key, token string, r record, notAfter int64, again string) engine.Request {
	kind, value := r.arguments()
	request := call(setScript, key, 3, p.wake, p.evict, p.stale, again, decimal(notAfter),
		kind, r.millis(), token, decimal(r.cut), value)
	request.Confirm, request.Once = true, again == "0"
	return request
}

func (p *protocol) invalidate(key string, holdOff time.Duration) engine.Request {
	return confirmed(call(invalidateScript, key, 0, p.wake, p.evict, engine.Millis(holdOff)), true)
}

func (p *protocol) slide(key string, ttl, maxAge time.Duration) engine.Request {
	return call(slideScript, key, 1, decimal(ttl.Milliseconds()), decimal(maxAge.Milliseconds()), p.stale, decimal(p.cut()))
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
	return confirmed(call(renewScript, l.entry, 1, leaseMillis, l.token), l.write)
}

func (l *lease) fill(r record) engine.Request {
	p := l.protocol
	kind, value := r.arguments()
	return confirmed(call(fillScript, l.entry, 3, p.wake, p.stale, kind, r.millis(), l.token, decimal(r.cut), value), l.write)
}

// abandon ends the lease. A failure counts towards ending the others' wait.
func (l *lease) abandon(failed bool) engine.Request {
	process := ""
	if failed {
		process = l.protocol.process
	}
	return confirmed(call(abandonScript, l.entry, 2, l.protocol.wake, l.token, process), l.write)
}

// abandonLater ends a lease that this process may hold.
func (l *lease) abandonLater() { l.protocol.core.Later(l.abandon(false)) }
