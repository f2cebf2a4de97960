package redistest

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
)

// ExampleRunner is for Example functions, which have no testing.T. It returns a
// Runner with a prefix of its own on the deployment of Each, and the function
// that closes it. It panics if there is no server.
func ExampleRunner() (*redislua.Runner, func()) {
	d, err := shared()
	if err != nil {
		panic(err)
	}
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: d.Addrs()})
	r, err := redislua.New(goredisdriver.New(client), runnerOptions(fmt.Sprintf("example%06d", envs.Add(1))))
	if err != nil {
		panic(err)
	}
	return r, func() {
		_ = r.Close()
		_ = client.Close()
	}
}

// ExampleAddr is the address of the server of Each, for Example functions that
// make their own client. It panics if there is no server.
func ExampleAddr() string {
	d, err := shared()
	if err != nil {
		panic(err)
	}
	return d.Addrs()[0]
}
