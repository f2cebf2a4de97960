package bloomlua

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// The stored layout; docs/bloom.md describes it.
const (
	headerBytes = 64
	blockBytes  = 64
	blockBits   = 8 * blockBytes
	hashBytes   = 8
	maxBlocks   = (512<<20 - headerBytes) / blockBytes
)

// hashes returns the items as the scripts take them.
func hashes(items []string) string {
	packed := make([]byte, 0, hashBytes*len(items))
	for _, item := range items {
		packed = binary.BigEndian.AppendUint64(packed, xxh3.HashString(item))
	}
	return string(packed)
}

// A bitmap is a filter's blocks in the builder's memory.
type bitmap struct {
	shape
	bits    []byte
	pending []uint64 // hashes whose bits are not set yet
}

func newBitmap(s shape) *bitmap {
	return &bitmap{s, make([]byte, s.blocks*blockBytes), make([]uint64, 0, 256)}
}

// add takes an item. Call flush after the last.
func (b *bitmap) add(item string) { b.addHash(xxh3.HashString(item)) }

func (b *bitmap) addHash(hash uint64) {
	if b.pending = append(b.pending, hash); len(b.pending) == cap(b.pending) {
		b.flush()
	}
}

// flush sets the bits that the scripts' locate and probe give. It goes probe by
// probe, not item by item, so that the processor fetches many blocks at once.
func (b *bitmap) flush() {
	const seedBits = 36
	multiplier, increment := uint64(1), uint64(0) // take a seed through the probes so far
	for range b.probes {
		multiplier, increment = multiplier*69069, increment*69069+1
		for _, hash := range b.pending {
			block := hash >> seedBits * b.blocks >> (64 - seedBits)
			bit := (hash*multiplier + increment) >> (seedBits - 9) % blockBits
			b.bits[block*blockBytes+bit/8] |= 0x80 >> (bit % 8)
		}
	}
	b.pending = b.pending[:0]
}
