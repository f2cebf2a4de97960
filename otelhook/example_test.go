package otelhook_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/otelhook"
)

func ExampleNew() {
	// Your service has these already: a Redis client and OpenTelemetry's providers.
	ctx := context.Background()
	server := must(testserver.Start(ctx, testserver.Spec{}))
	defer server.Stop()
	client := redis.NewClient(&redis.Options{Addr: server.Addrs()[0]})
	defer client.Close()
	telemetry := newSDK()

	hook := must(otelhook.New(telemetry.meters, telemetry.tracers))
	runner := must(redislua.New(goredisdriver.New(client), redislua.Options{OnEvent: hook, Timeout: 10 * time.Second}))
	defer runner.Close()

	words := must(getorlock.New(runner, getorlock.Config[string, string]{
		Name: "words",
		Load: func(_ context.Context, word string) (string, error) { return strings.ToUpper(word), nil },
	}))
	ctx, span := telemetry.tracers.Tracer("shop").Start(ctx, "request")
	defer span.End()
	for range 3 {
		must(words.Get(ctx, "hello"))
	}

	points := telemetry.points()
	fmt.Println("misses:", points["redislua.cache.reads{cache=words,result=miss}"])
	fmt.Println("hits:", points["redislua.cache.reads{cache=words,result=redis}"])
	fmt.Println("span:", telemetry.spans.Ended()[0].Name())
	// Output:
	// misses: 1
	// hits: 2
	// span: redislua.cache.load
}
