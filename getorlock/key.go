package getorlock

import (
	"encoding"
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redislua/redislua/internal/keyspace"
)

// A prefix begins the Redis key of each of a cache's entries. The rest is the id.
type prefix string

func (p prefix) id(redisKey string) string { return strings.TrimPrefix(redisKey, string(p)) }

// A speller turns keys into ids.
type speller[K comparable] struct {
	prefix   prefix
	kind     keyKind
	custom   func(K) (string, error)
	validate func(K) error
	seed     maphash.Seed
}

type keyKind uint8

const (
	customKey keyKind = iota
	stringKey
	signedKey
	unsignedKey
)

func newSpeller[K comparable](p prefix, spell func(K) string, validate func(K) error) (speller[K], error) {
	s := speller[K]{prefix: p, validate: validate, seed: maphash.MakeSeed()}
	t := reflect.TypeFor[K]()
	switch {
	case spell != nil:
		s.custom = func(key K) (string, error) { return spell(key), nil }
	case kindOfKey(t) != customKey:
		s.kind = kindOfKey(t)
	case spellsItself(t):
		s.custom = func(key K) (string, error) {
			marshaler, _ := reflect.TypeAssert[encoding.TextMarshaler](reflect.ValueOf(key))
			text, err := marshaler.MarshalText()
			return string(text), err
		}
	default:
		return s, fmt.Errorf("getorlock: Config.Key is nil; a key of type %v needs it", t)
	}
	return s, nil
}

func kindOfKey(t reflect.Type) keyKind {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return stringKey
	case zero.CanInt():
		return signedKey
	case zero.CanUint():
		return unsignedKey
	default:
		return customKey
	}
}

// spellsItself reports whether the type's MarshalText gives each key one spelling of
// its own. A time has one for each zone, and only the user knows if those are one row.
func spellsItself(t reflect.Type) bool {
	return t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface && t.Implements(textMarshaler) &&
		eclipsed(t, reflect.Type.Fields, textMarshaler) == "" && !t.Implements(reflect.TypeFor[interface{ UTC() time.Time }]())
}

// redisKey validates the key and returns the name of its entry.
func (s *speller[K]) redisKey(key K) (string, error) {
	if s.validate != nil {
		if err := s.validate(key); err != nil {
			return "", fmt.Errorf("%w: %w", ErrInvalidKey, err)
		}
	}
	var id string
	var digits [20]byte
	switch s.kind {
	case signedKey:
		return string(s.prefix) + string(strconv.AppendInt(digits[:0], reflect.ValueOf(key).Int(), 10)), nil
	case unsignedKey:
		return string(s.prefix) + string(strconv.AppendUint(digits[:0], reflect.ValueOf(key).Uint(), 10)), nil
	case stringKey:
		id = reflect.ValueOf(key).String()
	default:
		var err error
		if id, err = s.custom(key); err != nil {
			return "", fmt.Errorf("%w: %w", ErrInvalidKey, err)
		}
	}
	if err := keyspace.CheckName("it", id); err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return string(s.prefix) + id, nil
}

// asAsked returns the map under the keys that were asked for, if it has others of the same spelling.
func asAsked[K comparable, T any](s *speller[K], asked []K, answered map[K]T) map[K]T {
	if s.kind != customKey || !slices.ContainsFunc(asked, func(key K) bool { _, ok := answered[key]; return !ok }) {
		return answered
	}
	spelled, matched := make(map[string]T, len(answered)), make(map[K]T, len(answered))
	for key, item := range answered {
		if id, err := s.custom(key); err == nil {
			spelled[id] = item
		}
	}
	for _, key := range asked {
		id, _ := s.custom(key) // it has been spelled before
		if item, ok := spelled[id]; ok {
			matched[key] = item
		}
	}
	return matched
}

// hash is the local tier's name for a key. It does not allocate for strings and integers.
func (s *speller[K]) hash(key K) uint64 {
	switch s.kind {
	case signedKey:
		return uint64(reflect.ValueOf(key).Int())
	case unsignedKey:
		return reflect.ValueOf(key).Uint()
	case stringKey:
		return maphash.String(s.seed, reflect.ValueOf(key).String())
	default:
		id, _ := s.custom(key) // a key that cannot be spelled is never stored
		return maphash.String(s.seed, id)
	}
}

// hashOf is hash for the key whose entry has that name.
func (s *speller[K]) hashOf(redisKey string) uint64 {
	switch id := s.prefix.id(redisKey); s.kind {
	case signedKey:
		n, _ := strconv.ParseInt(id, 10, 64)
		return uint64(n)
	case unsignedKey:
		n, _ := strconv.ParseUint(id, 10, 64)
		return n
	default:
		return maphash.String(s.seed, id)
	}
}
