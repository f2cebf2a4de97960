package contender

import (
	"context"
	"iter"
	"math"

	"github.com/zeromicro/go-zero/core/bloom"
)

// Filter is a Bloom filter in Redis. A check is true if the item may have been added.
type Filter interface {
	// Build makes a filter of the items, on a server that holds none.
	Build(ctx context.Context, items iter.Seq2[string, error]) error
	Add(ctx context.Context, items ...string) error
	Check(ctx context.Context, item string) (bool, error)
	CheckMany(ctx context.Context, items []string) ([]bool, error)
}

// FilterConfig is what every filter is sized for.
type FilterConfig struct {
	Capacity          uint64
	FalsePositiveRate float64
}

// Filters returns every filter.
func Filters() []Of[FilterConfig, Filter] {
	return append(OurFilters(), peer("go-zero", openZeroFilter))
}

// zeroProbes is fixed in go-zero, which leaves only the number of bits to choose.
const zeroProbes = 14

type zeroFilter struct{ filter *bloom.Filter }

func openZeroFilter(_ context.Context, env *Env, config FilterConfig) (Filter, error) {
	store, err := env.goZero()
	if err != nil {
		return nil, err
	}
	bitsPerItem := -zeroProbes / math.Log(1-math.Pow(config.FalsePositiveRate, 1.0/zeroProbes))
	return zeroFilter{bloom.New(store, env.Namespace+"filter", uint(bitsPerItem*float64(config.Capacity)))}, nil
}

func (f zeroFilter) Build(ctx context.Context, items iter.Seq2[string, error]) error {
	for item, err := range items {
		if err != nil {
			return err
		}
		if err := f.addOne(ctx, item); err != nil {
			return err
		}
	}
	return nil
}

func (f zeroFilter) Add(ctx context.Context, items ...string) error {
	return each(ctx, items, f.addOne)
}

func (f zeroFilter) addOne(ctx context.Context, item string) error {
	return f.filter.AddCtx(ctx, []byte(item))
}

func (f zeroFilter) Check(ctx context.Context, item string) (bool, error) {
	return f.filter.ExistsCtx(ctx, []byte(item))
}

func (f zeroFilter) CheckMany(ctx context.Context, items []string) ([]bool, error) {
	found := make([]bool, len(items))
	for i, item := range items {
		var err error
		if found[i], err = f.Check(ctx, item); err != nil {
			return nil, err
		}
	}
	return found, nil
}
