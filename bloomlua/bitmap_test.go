package bloomlua

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/zeebo/xxh3"
)

// positions follows docs/bloom.md, not the code.
func positions(item string, s shape) (hash, block uint64, bits []uint64) {
	hash = xxh3.HashString(item)
	block, seed := (hash/(1<<36))*s.blocks/(1<<28), hash%(1<<36)
	for range s.probes {
		seed = (seed*69069 + 1) % (1 << 36)
		bits = append(bits, seed/(1<<27))
	}
	return hash, block, bits
}

func (b *bitmap) has(item string) bool {
	_, block, bits := positions(item, b.shape)
	for _, bit := range bits {
		if b.bits[block*64+bit/8]&(0x80>>(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func TestTheDocumentedVectorsAndSizesAreTrue(t *testing.T) {
	doc, err := os.ReadFile("../docs/bloom.md")
	if err != nil {
		t.Fatal(err)
	}
	expectRow := func(row string) {
		if !strings.Contains(string(doc), row) {
			t.Errorf("docs/bloom.md lacks\n%s", row)
		}
	}
	m := newBitmap(shape{blocks: 1000, probes: 7})
	for _, item := range []string{"", "42", "product:1001", "缓存"} {
		hash, block, bits := positions(item, m.shape)
		expectRow(fmt.Sprintf("| `%q` | `%016x` | %d | %s |", item, hash, block, strings.Trim(fmt.Sprint(bits), "[]")))
		m.add(item)
		if m.flush(); !m.has(item) {
			t.Errorf("%q is not where the document says", item)
		}
	}
	for _, rate := range []float64{0.01, 0.001, 0.0001, 0.000001} {
		s, _ := Size{1e6, rate}.shape()
		expectRow(fmt.Sprintf("| %s | %d | %.1f | %.2f | %d million |", strconv.FormatFloat(rate, 'f', -1, 64),
			s.probes, float64(s.blocks*blockBits)/1e6, overhead(s), maxBlocks/s.blocks))
	}
}

// overhead is the filter's memory over that of a classic Bloom filter.
func overhead(s shape) float64 {
	classic := -float64(s.Capacity) * math.Log(s.FalsePositiveRate) / (math.Ln2 * math.Ln2)
	return float64(s.blocks*blockBits) / classic
}

// The scripts are shown elsewhere to set and read the same bits as the builder.
func TestTheRateHoldsAtCapacity(t *testing.T) {
	const capacity = 100000
	for family, item := range map[string]func(int) string{
		"integers": strconv.Itoa,
		"uuids": func(i int) string {
			sum := sha256.Sum256(binary.AppendUvarint(nil, uint64(i)))
			return uuid.UUID(sum[:16]).String()
		},
		"long keys": func(i int) string { return strings.Repeat("tenant/eu-west/", 20) + strconv.Itoa(i) },
	} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			for _, rate := range []float64{0.01, 0.001, 0.0001} {
				s, _ := Size{capacity, rate}.shape()
				m := newBitmap(s)
				for i := range capacity {
					m.add(item(i))
				}
				m.flush()
				// The chance that a random item passes, exactly, and then the share of real ones that do.
				exact := 0.0
				for block := range slices.Chunk(m.bits, blockBytes) {
					set := 0
					for _, b := range block {
						set += bits.OnesCount8(b)
					}
					exact += math.Pow(float64(set)/blockBits, float64(s.probes)) / float64(s.blocks)
				}
				trials, passed := int(*positives/rate), 0.0
				for i := range trials {
					if m.has(item(capacity + i)) {
						passed++
					}
				}
				t.Logf("target %v: expected %.3g, measured %.3g, memory %.2fx", rate, exact, passed/float64(trials), overhead(s))
				if exact > 1.1*rate || passed > 1.1**positives+2*math.Sqrt(*positives) || overhead(s) > 1.25 {
					t.Error("missed")
				}
			}
		})
	}
}

var positives = flag.Float64("positives", 50, "false positives to expect in each measurement of the rate")
