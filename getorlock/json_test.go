package getorlock_test

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/redislua/redislua/getorlock"
)

type (
	Audit struct {
		By   string
		Name string // shadowed
	}
	Extra struct{ Note *string }
	level uint8
	tree  struct {
		Leaf     int
		Children []*tree
	}
)

// plain has what rapid can make by itself.
type plain struct {
	Audit
	*Extra
	Name, NAME string
	Renamed    int64   `json:"a-b,omitempty"`
	Quoted     uint64  `json:",string"`
	QuotedText string  `json:",string"`
	QuotedPtr  *bool   `json:",string"`
	Zero       [2]int8 `json:",omitzero"`
	Ratio      float64
	Small      float32
	Bytes      []byte
	Digest     [4]byte
	Levels     []level
	Twice      **int32
	ByNumber   map[int16][]string
	ByLevel    map[level]*Audit
	ByName     map[string]map[string]bool
	Words      map[string]string
	Wait       time.Duration
	Null       sql.NullString
	Empty      struct{}
}

type awkward struct {
	Plain  plain
	Tree   *tree
	At     time.Time
	Never  *time.Time
	ByID   map[uuid.UUID]netip.Addr
	Big    *big.Int
	Raw    json.RawMessage
	Number json.Number
	Loose  any
}

func TestTheJSONCodecDecodesAsEncodingJSONDoes(t *testing.T) {
	codec := getorlock.JSON[awkward]()
	values := rapid.Custom(func(t *rapid.T) awkward {
		n, text := rapid.Int32().Draw(t, "n"), rapid.String().Draw(t, "text")
		return awkward{
			Plain: rapid.Make[plain]().Draw(t, "plain"),
			Tree:  &tree{int(n), []*tree{nil, {Children: []*tree{}}}},
			At:    time.Unix(int64(n), int64(n)).In(time.FixedZone("", int(n%14)*3600)),
			ByID:  map[uuid.UUID]netip.Addr{{byte(n)}: netip.IPv6Loopback()},
			Big:   new(big.Int).Lsh(big.NewInt(int64(n)), 100),
			Raw:   json.RawMessage(`{"a":[1,null]}`), Number: "1e400",
			Loose: map[string]any{text: []any{n, text, nil, true}},
		}
	})
	for seed := range 1000 {
		data, err := codec.Encode(values.Example(seed))
		if err != nil {
			t.Fatal(err)
		}
		var want awkward
		if err := json.Unmarshal(data, &want); err != nil {
			t.Fatal(err)
		}
		if got, err := codec.Decode(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\ngot  %+v, %v\nwant %+v", data, got, err, want)
		}
	}
}
