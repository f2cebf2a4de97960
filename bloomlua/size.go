package bloomlua

import (
	"errors"
	"fmt"
	"math"
)

// Size is what a filter is built for.
type Size struct {
	// Capacity is the number of items up to which the rate holds. It is required.
	Capacity uint64
	// FalsePositiveRate is the share of absent items that are answered Maybe,
	// from 1e-9 to 0.5. Default: 0.01.
	FalsePositiveRate float64
}

const (
	defaultRate = 0.01
	minRate     = 1e-9
	maxRate     = 0.5
	// aim leaves room for the luck of a particular set of items.
	aim = 0.95
	// maxLoad is more items than a block takes at any allowed rate.
	maxLoad = 640
)

// A shape is a filter's parameters.
type shape struct {
	Size
	blocks uint64
	probes int
}

// shape returns the smallest filter that meets s.
func (s Size) shape() (shape, error) {
	if s.FalsePositiveRate == 0 {
		s.FalsePositiveRate = defaultRate
	}
	rate := s.FalsePositiveRate
	if s.Capacity == 0 {
		return shape{}, errors.New("bloomlua: Size.Capacity is 0; set it to the number of items you expect")
	}
	if inRange := rate >= minRate && rate <= maxRate; !inRange {
		return shape{}, fmt.Errorf("bloomlua: Size.FalsePositiveRate is %v; it must be between %v and %v", rate, minRate, maxRate)
	}

	// The load that meets the rate rises with the probes and then falls.
	best, probes := 0.0, max(int(-math.Log2(rate)/2), 1)
	for ; ; probes++ {
		load := newCurve(probes).loadAt(aim * rate)
		if load <= best {
			break
		}
		best = load
	}
	blocks := math.Ceil(float64(s.Capacity) / best)
	if blocks > maxBlocks {
		return shape{}, fmt.Errorf("bloomlua: Size.Capacity is %d; at a rate of %v the limit is %d items, which fill Redis's 512 MB string",
			s.Capacity, rate, uint64(best*maxBlocks))
	}
	return shape{s, uint64(blocks), probes - 1}, nil
}

// A curve gives the false-positive rate of a block by the number of items in it.
type curve [maxLoad]float64

func newCurve(probes int) *curve {
	var c curve
	k := float64(probes)
	for items := 1; items < maxLoad; items++ {
		one := math.Pow(1-1.0/blockBits, k*float64(items)) // that a given bit is clear
		two := math.Pow(1-2.0/blockBits, k*float64(items)) // that two given bits are
		fill, variance := 1-one, (one+(blockBits-1)*two)/blockBits-one*one
		// The mean of fill^k, to the second order.
		c[items] = min(math.Pow(fill, k)*math.Exp(k*(k-1)/2*variance/(fill*fill)), 1)
	}
	return &c
}

// rate is that of a filter with this many items per block on average; the number is Poisson-distributed.
func (c *curve) rate(load float64) float64 {
	rate, covered, chance := 0.0, 0.0, math.Exp(-load)
	for items, blockRate := range c {
		rate, covered = rate+chance*blockRate, covered+chance
		chance *= load / float64(items+1)
	}
	if load > maxLoad/2 {
		rate += 1 - covered // blocks fuller than the curve goes
	}
	return min(rate, 1)
}

// loadAt inverts rate.
func (c *curve) loadAt(rate float64) float64 {
	low, high := 0.0, float64(maxLoad)
	for range 24 {
		if middle := (low + high) / 2; c.rate(middle) <= rate {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
