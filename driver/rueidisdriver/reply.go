package rueidisdriver

import (
	"github.com/redis/rueidis"

	"github.com/redislua/redislua/internal/wire"
)

// reply checks each message's type before converting it, so no conversion fails.
func reply(m *rueidis.RedisMessage) wire.Reply {
	switch {
	case m.IsNil():
		return wire.Reply{}
	case m.IsInt64():
		n, _ := m.ToInt64()
		return wire.Int(n)
	case m.IsArray():
		messages, _ := m.ToArray()
		items := make([]wire.Reply, len(messages))
		for i := range messages {
			items[i] = reply(&messages[i])
		}
		return wire.List(items...)
	case m.IsBool():
		b, _ := m.ToBool()
		return wire.Bool(b)
	case m.IsFloat64():
		f, _ := m.ToFloat64()
		return wire.Float(f)
	case m.IsMap():
		return mapReply(m)
	}
	s, err := m.ToString()
	if err != nil {
		return wire.Nested(err.Error())
	}
	return wire.Str(s)
}

func mapReply(m *rueidis.RedisMessage) wire.Reply {
	messages, err := m.ToMap()
	if err != nil {
		return wire.Nested("rueidis reads only maps whose keys are strings")
	}
	pairs := make([][2]wire.Reply, 0, len(messages))
	for key, message := range messages {
		pairs = append(pairs, [2]wire.Reply{wire.Str(key), reply(&message)})
	}
	return wire.Map(pairs)
}

func translate(err error) error {
	if err == nil || rueidis.IsRedisNil(err) {
		return nil
	}
	if refusal, ok := rueidis.IsRedisErr(err); ok {
		return wire.NewServerError(refusal.Error())
	}
	return wire.Broken(err)
}
