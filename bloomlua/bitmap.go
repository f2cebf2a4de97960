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
	bits []byte
}

func newBitmap(s shape) *bitmap { return &bitmap{s, make([]byte, s.blocks*blockBytes)} }

// add sets the bits that the scripts' locate and probe give for the item.
func (b *bitmap) add(item string) {
	const seedBits = 36
	hash := xxh3.HashString(item)
	index := hash >> seedBits * b.blocks >> (64 - seedBits)
	block := (*[blockBytes]byte)(b.bits[index*blockBytes:])
	for range b.probes {
		hash = hash*69069 + 1
		bit := hash >> (seedBits - 9) % blockBits
		block[bit/8] |= 0x80 >> (bit % 8)
	}
}
