package redislua_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/driver/rueidisdriver"
	"github.com/redislua/redislua/internal/redistest"
)

func ExampleNew_goRedis() {
	client := redis.NewClient(&redis.Options{Addr: redistest.ExampleAddr()}) // such as "localhost:6379"
	defer client.Close()
	runner, err := redislua.New(goredisdriver.New(client), redislua.Options{Prefix: "shop", Timeout: 10 * time.Second})
	if err != nil {
		log.Panic(err)
	}
	defer runner.Close()

	fmt.Println(runner.Run(context.Background(), redislua.NewScript("add", "return 1 + 1"), nil))
	// Output: 2 <nil>
}

func ExampleNew_rueidis() {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{redistest.ExampleAddr()}})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	runner, err := redislua.New(rueidisdriver.New(client), redislua.Options{Prefix: "shop", Timeout: 10 * time.Second})
	if err != nil {
		log.Panic(err)
	}
	defer runner.Close()

	fmt.Println(runner.Run(context.Background(), redislua.NewScript("add", "return 1 + 1"), nil))
	// Output: 2 <nil>
}

func ExampleRunner_Run() {
	runner, done := redistest.ExampleRunner()
	defer done()

	takeStock := redislua.NewScript("take_stock", `
		if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then return 'sold out' end
		return redis.call('DECRBY', KEYS[1], ARGV[1])`)

	fmt.Println(runner.Run(context.Background(), takeStock, []string{"stock:42"}, "2"))
	// Output: "sold out" <nil>
}

func ExampleRunner_RunMany() {
	runner, done := redistest.ExampleRunner()
	defer done()

	exists := redislua.NewScript("exists", `return {KEYS[1], redis.call('EXISTS', KEYS[1])}`, redislua.Idempotent())
	for _, result := range runner.RunMany(context.Background(), []redislua.Call{
		{Script: exists, Keys: []string{"apples"}},
		{Script: exists, Keys: []string{"pears"}},
	}) {
		fmt.Println(result.Reply, result.Err)
	}
	// Output:
	// ["apples" 0] <nil>
	// ["pears" 0] <nil>
}

func ExampleRunner_Check() {
	runner, done := redistest.ExampleRunner()
	defer done()

	findings, err := runner.Check(context.Background())
	fmt.Println(findings, err)
	// Output: [] <nil>
}
