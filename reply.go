package redislua

import (
	"fmt"
	"strconv"

	"github.com/redislua/redislua/internal/wire"
)

// Reply is what a script returned: nil, an integer, a string or an array. It
// reads the same on every client and protocol. RESP3's further types appear as
// they do in RESP2: a boolean as 1 or 0, a double as a string, and a map as an
// array of keys and values, for which use Float and Map.
type Reply struct{ value wire.Reply }

// IsNil reports whether the script returned nil or false.
func (r Reply) IsNil() bool { return r.value.Kind == wire.Nil }

// Int returns an integer, or a string that spells one.
func (r Reply) Int() (int64, error) {
	if r.value.Kind == wire.Integer {
		return r.value.Int, nil
	}
	if n, err := strconv.ParseInt(r.value.Str, 10, 64); err == nil && r.value.Kind == wire.String {
		return n, nil
	}
	return 0, r.mismatch("an integer")
}

// Float returns an integer, or a string that spells a number. Redis truncates a
// Lua number, so return a fraction as a string.
func (r Reply) Float() (float64, error) {
	text, _ := r.Text()
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, r.mismatch("a number")
	}
	return f, nil
}

// Text returns a string, which may hold any bytes, or an integer in decimal.
func (r Reply) Text() (string, error) {
	switch r.value.Kind {
	case wire.String:
		return r.value.Str, nil
	case wire.Integer:
		return strconv.FormatInt(r.value.Int, 10), nil
	default:
		return "", r.mismatch("a string")
	}
}

// Array returns an array's elements.
func (r Reply) Array() ([]Reply, error) {
	if r.value.Kind != wire.Array {
		return nil, r.mismatch("an array")
	}
	items := make([]Reply, len(r.value.Items))
	for i, item := range r.value.Items {
		items[i] = Reply{item}
	}
	return items, nil
}

// Map returns an array of alternating keys and values, as HGETALL gives.
func (r Reply) Map() (map[string]Reply, error) {
	items := r.value.Items
	if r.value.Kind != wire.Array || len(items)%2 != 0 {
		return nil, r.mismatch("a list of pairs")
	}
	pairs := make(map[string]Reply, len(items)/2)
	for i := 0; i < len(items); i += 2 {
		key, err := Reply{items[i]}.Text()
		if err != nil {
			return nil, err
		}
		pairs[key] = Reply{items[i+1]}
	}
	return pairs, nil
}

// String renders the reply for people: nil, 7, "text" or [1 "a"].
func (r Reply) String() string {
	switch r.value.Kind {
	case wire.Nil:
		return "nil"
	case wire.Integer:
		return strconv.FormatInt(r.value.Int, 10)
	case wire.Array:
		items, _ := r.Array()
		return fmt.Sprint(items)
	case wire.Error:
		return "error(" + r.value.Str + ")"
	default:
		return strconv.Quote(r.value.Str)
	}
}

func (r Reply) mismatch(wanted string) error {
	if r.value.Kind == wire.Error {
		return ServerError(r.value.Str)
	}
	kinds := [...]string{wire.Nil: "nil", wire.Integer: "an integer", wire.String: "a string", wire.Array: "an array"}
	return fmt.Errorf("redislua: the reply is %s, not %s", kinds[r.value.Kind], wanted)
}
