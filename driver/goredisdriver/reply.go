package goredisdriver

import (
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua/internal/wire"
)

func reply(value any) wire.Reply {
	switch v := value.(type) {
	case nil:
		return wire.Reply{}
	case string:
		return wire.Str(v)
	case int64:
		return wire.Int(v)
	case []any:
		items := make([]wire.Reply, len(v))
		for i, item := range v {
			items[i] = reply(item)
		}
		return wire.List(items...)
	case bool:
		return wire.Bool(v)
	case float64:
		return wire.Float(v)
	case map[any]any:
		pairs := make([][2]wire.Reply, 0, len(v))
		for key, item := range v {
			pairs = append(pairs, [2]wire.Reply{reply(key), reply(item)})
		}
		return wire.Map(pairs)
	case error:
		return wire.Nested(v.Error())
	default:
		return wire.Str(fmt.Sprint(v))
	}
}

func translate(err error) error {
	if err == nil || errors.Is(err, redis.Nil) {
		return nil
	}
	if refusal, ok := errors.AsType[redis.Error](err); ok {
		return wire.NewServerError(refusal.Error())
	}
	if errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrClosed) {
		return wire.NotSent(err)
	}
	return wire.Broken(err)
}
