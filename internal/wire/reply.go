package wire

import (
	"cmp"
	"slices"
	"strconv"
)

// Kind is the type of a reply in RESP2. Drivers turn RESP3's further types
// into these, as the server does for a RESP2 client.
type Kind uint8

// The kinds of reply.
const (
	Nil Kind = iota
	Integer
	String
	Array
	Error // only inside an array
)

// Reply is a decoded reply.
type Reply struct {
	Kind  Kind
	Int   int64
	Str   string
	Items []Reply
}

// Int returns an integer reply.
func Int(n int64) Reply { return Reply{Kind: Integer, Int: n} }

// Str returns a string reply.
func Str(s string) Reply { return Reply{Kind: String, Str: s} }

// List returns an array reply.
func List(items ...Reply) Reply { return Reply{Kind: Array, Items: items} }

// Nested returns an error that is an element of an array.
func Nested(message string) Reply {
	return Reply{Kind: Error, Str: string(NewServerError(message))}
}

// Bool returns a RESP3 boolean as 1 or 0.
func Bool(b bool) Reply {
	if b {
		return Int(1)
	}
	return Int(0)
}

// Float returns a RESP3 double as a string.
func Float(f float64) Reply { return Str(strconv.FormatFloat(f, 'g', -1, 64)) }

// Map returns a RESP3 map as alternating keys and values. Clients lose the
// server's order, so it is sorted by key.
func Map(pairs [][2]Reply) Reply {
	slices.SortFunc(pairs, func(a, b [2]Reply) int {
		return cmp.Or(cmp.Compare(a[0].Str, b[0].Str), cmp.Compare(a[0].Int, b[0].Int))
	})
	items := make([]Reply, 0, 2*len(pairs))
	for _, pair := range pairs {
		items = append(items, pair[:]...)
	}
	return List(items...)
}

// At returns an array's i-th element, or a nil reply if there is none.
func (r Reply) At(i int) Reply {
	if i >= len(r.Items) {
		return Reply{}
	}
	return r.Items[i]
}
