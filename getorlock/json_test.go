package getorlock_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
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
			Big:   new(big.Int).Lsh(big.NewInt(int64(n)), rapid.SampledFrom([]uint{0, 10, 30, 100}).Draw(t, "shift")),
			Raw:   json.RawMessage(`{"a":[1,null]}`), Number: "1e400",
			Loose: map[string]any{text: []any{n, text, nil, true}},
		}
	})
	// The codec leaves a value with so long a number to encoding/json, which proves nothing here.
	longNumber, fast := regexp.MustCompile(`\d{20}`), 0
	for seed := range 2000 {
		data, err := codec.Encode(values.Example(seed))
		if err != nil {
			t.Fatal(err)
		}
		if !longNumber.Match(data) {
			fast++
		}
		var want awkward
		if err := json.Unmarshal(data, &want); err != nil {
			t.Fatal(err)
		}
		if got, err := codec.Decode(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\ngot  %+v, %v\nwant %+v", data, got, err, want)
		}
	}
	if fast < 1000 {
		t.Errorf("only %d values reached the fast decoder", fast)
	}
}

// agree fails if the codec accepts data that encoding/json refuses or reads otherwise.
func agree[V any](t *testing.T, data []byte) {
	t.Helper()
	var want V
	refusal := json.Unmarshal(data, &want)
	if got, err := getorlock.JSON[V]().Decode(data); err == nil && (refusal != nil || !reflect.DeepEqual(got, want)) {
		t.Errorf("%s as %T: got %v; want %v, %v", data, want, got, want, refusal)
	}
}

func TestAMapKeyThatOverflowsIsRefused(t *testing.T) {
	agree[map[int64]int](t, []byte(`{"30000000000000000000":2}`))
}

func FuzzEntriesOfAnotherType(f *testing.F) {
	for _, seed := range []string{
		`null`, `true`, `-1`, `1.5`, `1e+21`, `1e+300`, `300`, `5000000000`, `9223372036854775808`,
		`18446744073709551616`, `30000000000000000000`, `-30000000000000000000`, `100000000000000000000`,
		`""`, `"12"`, `"text"`, `"AQID"`, `"2027-01-02T03:04:05Z"`, `"30000000000000000000"`,
		`[]`, `[1,2,3]`, `[1,null,300]`, `["a",null]`, `{}`, `{"1":2}`, `{"a":null,"by":"b"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Only what Encode can write.
		var value any
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.UseNumber(); decoder.Decode(&value) != nil {
			return
		}
		data, err := json.Marshal(value)
		must(t, err)
		for _, compare := range []func(*testing.T, []byte){
			agree[bool], agree[int], agree[int8], agree[int32], agree[int64], agree[uint], agree[uint16], agree[uint64],
			agree[float32], agree[float64], agree[string], agree[[]byte], agree[[2]byte], agree[[]int], agree[[]string],
			agree[time.Time], agree[*big.Int], agree[json.Number], agree[Audit], agree[any],
			agree[map[string]int], agree[map[string]string], agree[map[string]bool], agree[map[string][]string],
		} {
			compare(t, data)
		}
		for _, field := range []string{"Quoted", "QuotedText", "QuotedPtr", "Twice", "Note"} {
			agree[plain](t, fmt.Appendf(nil, `{%q:%s}`, field, data))
		}
	})
}
