// Package keyspace names every key and channel. A name is the prefix, ":@", a
// kind, and the user's part. No prefix contains ":@" and a cache's name is
// escaped, so distinct prefixes, kinds and names never meet.
package keyspace

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/zeebo/xxh3"
)

// MaxName is the longest cache key, lock name or filter name, in bytes.
const MaxName = 16 << 10

// Space is the names under one prefix.
type Space struct{ base string }

// New checks the prefix.
func New(prefix string) (Space, error) {
	// An empty hash tag would send a filter's keys to different slots.
	if strings.Contains(prefix, ":@") || strings.Contains(prefix, "{}") {
		return Space{}, errors.New(`redislua: Options.Prefix must not contain ":@" or "{}"`)
	}
	return Space{prefix + ":@"}, CheckName("redislua: Options.Prefix", prefix)
}

// CheckName refuses a name that is too long, with an error that begins with what.
func CheckName(what, name string) error {
	if len(name) > MaxName {
		return fmt.Errorf("%s is %d bytes long; the limit is %d", what, len(name), MaxName)
	}
	return nil
}

// Entries is the start of the key of each of a cache's entries.
func (s Space) Entries(cache string) string { return s.base + "c:" + url.QueryEscape(cache) + ":" }

// Muted is the key that exists while some writer of a cache cannot publish.
func (s Space) Muted(cache string) string { return s.base + "muted:" + cache }

// Lock is a lock's key.
func (s Space) Lock(name string) string { return s.base + "l:" + name }

// Once is the key of the lock that guards and remembers a run.
func (s Space) Once(id string) string { return s.base + "o:" + id }

// Filter returns, all in one slot, the keys of a filter, of its successor
// during a build, and two that exist only within a script.
func (s Space) Filter(name string) []string {
	keys := make([]string, 4)
	for i, kind := range []string{"f", "fnext", "fa", "fb"} {
		keys[i] = s.tagged(kind, name)
	}
	return keys
}

// Reserved is the key of a filter's reservations, in the filter's slot.
func (s Space) Reserved(filter string) string { return s.tagged("freserved", filter) }

func (s Space) tagged(kind, name string) string {
	return fmt.Sprintf("%s%s:{%08x}%s", s.base, kind, uint32(xxh3.HashString(name)), name)
}

// Check is a key that never exists, on which Runner.Check tries commands.
func (s Space) Check(n int) string { return fmt.Sprintf("%scheck:%d", s.base, n) }

// Wake is the channel that carries the keys for which someone is waiting.
func (s Space) Wake() string { return s.base + "wake" }

// Inbox is the channel of one Runner.
func (s Space) Inbox(runner string) string { return s.base + "in:" + runner }

// Evict is the channel that carries the keys written in a cache.
func (s Space) Evict(cache string) string { return s.base + "evict:" + cache }

// All is the glob for every key and channel.
func (s Space) All() string { return Pattern(s.base) }

// Pattern is the glob for all names that begin with start.
func Pattern(start string) string { return globEscaper.Replace(start) + "*" }

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
