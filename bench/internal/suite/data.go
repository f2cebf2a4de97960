package suite

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redislua/redislua/bench/internal/measure"
)

const (
	indexDigits = 8
	indexOffset = 100_000_000 // gives every index the same number of digits
	// freshNames is more than a round can use up when each call needs a name that the server has not seen.
	freshNames = 1 << 20
)

// names is a numbered list of keys, made before the clock starts. They are cut from one string,
// so taking one allocates nothing and millions of them give the garbage collector no work.
type names struct {
	text  string
	width int
}

func newNames(namespace, kind string, count int) names {
	prefix := namespace + ":" + kind + ":"
	width := len(prefix) + 1 + indexDigits
	text := make([]byte, 0, width*count)
	for i := range count {
		text = strconv.AppendInt(append(text, prefix...), int64(indexOffset+i), 10)
	}
	return names{text: string(text), width: width}
}

func (n names) count() int { return len(n.text) / n.width }

func (n names) at(i int) string { return n.text[i*n.width : (i+1)*n.width] }

// fill puts consecutive names in batch, wrapping round at the end of the list.
func (n names) fill(batch []string, first int) []string {
	for i := range batch {
		batch[i] = n.at((first + i) % n.count())
	}
	return batch
}

func (n names) sequence(first, count int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for i := range count {
			if !yield(n.at(first+i), nil) {
				return
			}
		}
	}
}

// indexOf is the inverse of names.at.
func indexOf(name string) int {
	index := 0
	for i := len(name) - indexDigits; i < len(name); i++ {
		index = index*10 + int(name[i]-'0')
	}
	return index
}

// batches returns one reusable batch for each caller.
func batches(callers, length int) [][]string {
	return slices.Collect(slices.Chunk(make([]string, callers*length), length))
}

const (
	pickCount    = 1 << 18
	pickStride   = 1021 // starts each caller at its own place in the table
	zipfExponent = 1.1
)

// picks is a table of random indexes, the same for every contender.
type picks [pickCount]int32

func newPicks(count int, zipf bool) *picks {
	random := newRandom()
	skewed := rand.NewZipf(random, zipfExponent, 1, uint64(count-1))
	table := new(picks)
	for i := range table {
		if zipf {
			table[i] = int32(skewed.Uint64())
		} else {
			table[i] = int32(random.IntN(count))
		}
	}
	return table
}

func (p *picks) next(c *measure.Caller) int { return int(p[(c.ID*pickStride+c.N)%pickCount]) }

// newRandom has a fixed seed, so that every run uses the same data.
func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func randomText(random *rand.Rand, length int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789"
	var text strings.Builder
	for range length {
		text.WriteByte(alphabet[random.IntN(len(alphabet))])
	}
	return text.String()
}

// distinctValues is prime, so a value handed to the wrong key is unlikely to pass for the right one.
const distinctValues = 61

// dataset stands in for a database, and knows what each key's value must be.
type dataset[V any] struct {
	label  string
	keys   int // how many to keep warm
	values func() []V
	equal  func(a, b V) bool
}

func newDataset[V any](label string, keys int, generate func(*rand.Rand) V, equal func(a, b V) bool) dataset[V] {
	values := sync.OnceValue(func() []V {
		random := newRandom()
		values := make([]V, distinctValues)
		for i := range values {
			values[i] = generate(random)
		}
		return values
	})
	return dataset[V]{label: label, keys: keys, values: values, equal: equal}
}

func texts(label string, length, keys int) dataset[string] {
	return newDataset(label, keys,
		func(random *rand.Rand) string { return randomText(random, length) },
		func(a, b string) bool { return a == b })
}

// product takes about 1 KB as JSON.
type product struct {
	ID          int64
	SKU         string
	Name        string
	Description string
	PriceCents  int64
	Rating      float64
	InStock     bool
	Tags        []string
}

func products() dataset[product] {
	return newDataset("1KB-struct", usualKeys, newProduct, product.equal)
}

func newProduct(random *rand.Rand) product {
	p := product{
		ID: random.Int64N(1e9), SKU: randomText(random, 16), Name: randomText(random, 64),
		Description: randomText(random, 680), PriceCents: random.Int64N(1e5), Rating: random.Float64(), InStock: true,
	}
	for range 8 {
		p.Tags = append(p.Tags, randomText(random, 12))
	}
	return p
}

func (p product) equal(q product) bool {
	return p.ID == q.ID && p.SKU == q.SKU && p.Name == q.Name && p.Description == q.Description &&
		p.PriceCents == q.PriceCents && p.Rating == q.Rating && p.InStock == q.InStock && slices.Equal(p.Tags, q.Tags)
}

func expectCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s: got %d, want %d", what, got, want)
	}
	return nil
}
