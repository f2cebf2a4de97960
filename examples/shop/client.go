package main

import (
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/driver/rueidisdriver"
)

// connect is the only code that depends on the client. Keep the case you use.
func connect(client, url string) (driver redislua.Driver, closeClient func(), err error) {
	switch client {
	case "goredis":
		options, err := redis.ParseURL(url)
		if err != nil {
			return nil, nil, err
		}
		c := redis.NewClient(options)
		return goredisdriver.New(c), func() { _ = c.Close() }, nil
	case "rueidis":
		options, err := rueidis.ParseURL(url)
		if err != nil {
			return nil, nil, err
		}
		c, err := rueidis.NewClient(options)
		if err != nil {
			return nil, nil, err
		}
		return rueidisdriver.New(c), c.Close, nil
	}
	return nil, nil, fmt.Errorf("-client is %q; want goredis or rueidis", client)
}
