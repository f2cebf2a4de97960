package contender

import (
	"context"
	"encoding/json"
	"time"

	"github.com/redis/rueidis/rueidisaside"
)

// aside stores strings as they are and anything else as JSON, as rueidisaside's README does.
type aside[V any] struct {
	client rueidisaside.CacheAsideClient
	ttl    time.Duration
	load   func(ctx context.Context, key string) (string, error)
	encode func(V) (string, error)
	decode func(string) (V, error)
}

func openAside[V any](_ context.Context, env *Env, config CacheConfig[V]) (Cache[V], error) {
	option := env.rueidisOption()
	option.DisableCache = config.LocalSize == 0
	client, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: option})
	if err != nil {
		return nil, err
	}
	env.own(client)

	c := &aside[V]{client: client, ttl: config.TTL, encode: encodeJSON[V], decode: decodeJSON[V]}
	if plain, ok := any(c).(*aside[string]); ok {
		plain.encode, plain.decode = unchanged, unchanged
	}
	c.load = func(_ context.Context, key string) (string, error) { return c.encode(config.Load(key)) }
	return c, nil
}

func (c *aside[V]) Get(ctx context.Context, key string) (V, error) {
	text, err := c.client.Get(ctx, c.ttl, key, c.load)
	if err != nil {
		var none V
		return none, err
	}
	return c.decode(text)
}

func (c *aside[V]) GetMany(ctx context.Context, keys []string) (map[string]V, error) {
	return getEach(ctx, c, keys)
}

// Set is a bare SET on the underlying client, since rueidisaside has no call of its own for it.
func (c *aside[V]) Set(ctx context.Context, key string, value V) error {
	text, err := c.encode(value)
	if err != nil {
		return err
	}
	client := c.client.Client()
	return client.Do(ctx, client.B().Set().Key(key).Value(text).Px(c.ttl).Build()).Error()
}

func (c *aside[V]) Invalidate(ctx context.Context, keys ...string) error {
	return each(ctx, keys, c.client.Del)
}

func unchanged(text string) (string, error) { return text, nil }

func encodeJSON[V any](value V) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}

func decodeJSON[V any](text string) (V, error) {
	var value V
	err := json.Unmarshal([]byte(text), &value)
	return value, err
}
