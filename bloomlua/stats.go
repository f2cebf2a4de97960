package bloomlua

import (
	"context"
	"math"
	"strconv"

	"github.com/redislua/redislua/internal/engine"
)

// Stats describes a filter. Unless it is Ready, the other fields are zero.
type Stats struct {
	Ready bool
	// Size is what the filter was built for.
	Size Size
	// Bytes is the length of its string in Redis.
	Bytes uint64
	// Count estimates the number of distinct items, from the bits that are set.
	Count uint64
	// FalsePositiveRate is the rate to expect at that count.
	FalsePositiveRate float64
}

// Stats reads the filter's header and a sample of its bits.
func (f *Filter) Stats(ctx context.Context) (Stats, error) {
	result := f.core.One(ctx, engine.Request{Script: statsScript, Key: f.keys[0]})
	r := result.Reply
	if result.Err != nil || r.At(0).Int != 1 {
		return Stats{}, f.wrap("describe", result.Err)
	}
	target, err := strconv.ParseFloat(r.At(2).Str, 64)
	if err != nil {
		return Stats{}, f.wrap("describe", err)
	}
	blocks, probes, sampled, set := r.At(3).Int, r.At(4).Int, r.At(5).Int*blockBits, r.At(6).Int

	// An item leaves a given bit of its block clear with probability (1-1/512)^probes.
	clearShare := float64(max(sampled-set, 1)) / float64(sampled)
	load := -math.Log(clearShare) / (1 - math.Pow(1-1.0/blockBits, float64(probes)))
	return Stats{
		Ready:             true,
		Size:              Size{Capacity: uint64(r.At(1).Int), FalsePositiveRate: target},
		Bytes:             uint64(headerBytes + blocks*blockBytes),
		Count:             uint64(math.Round(load * float64(blocks))),
		FalsePositiveRate: newCurve(int(probes)).rate(load),
	}, nil
}
