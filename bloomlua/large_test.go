package bloomlua_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/internal/testserver"
)

// BenchmarkLargeBuild fills filters up to the largest, and reports from SLOWLOG how long they held the server.
func BenchmarkLargeBuild(b *testing.B) {
	for _, items := range []int{1e6, 1e7, 1e8, 427e6} {
		b.Run(strconv.Itoa(items), func(b *testing.B) {
			server, err := testserver.Start(b.Context(), testserver.Spec{Args: []string{"--slowlog-log-slower-than", "5000"}})
			ok(b, err)
			defer server.Stop()
			client := redis.NewClient(&redis.Options{Addr: server.Addrs()[0]})
			defer client.Close()
			r, err := redislua.New(goredisdriver.New(client), redislua.Options{})
			ok(b, err)
			defer r.Close()
			f, err := bloomlua.New(r, "ids")
			ok(b, err)

			for b.Loop() {
				ok(b, f.Build(b.Context(), bloomlua.Size{Capacity: uint64(items)}, func(yield func(string, error) bool) {
					for i := 0; i < items && yield(strconv.Itoa(i), nil); {
						i++
					}
				}))
			}
			if answer, err := f.Check(b.Context(), strconv.Itoa(items-1)); answer != bloomlua.Maybe {
				b.Fatal(answer, err)
			}
			pauses, longest := 0.0, time.Duration(0)
			for _, entry := range client.SlowLogGet(b.Context(), -1).Val() {
				if entry.Args[0] == "EVALSHA" || entry.Args[0] == "EVAL" {
					pauses, longest = pauses+1, max(longest, entry.Duration)
				}
			}
			b.ReportMetric(pauses, "pauses>5ms")
			b.ReportMetric(longest.Seconds()*1000, "longest-ms")
		})
	}
}
