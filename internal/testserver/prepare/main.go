// Command prepare starts one test server and stops it again. That fetches
// whatever the machine lacks, and prints the backend in use, which go test
// shows only for packages that fail.
package main

import (
	"context"
	"log"

	"github.com/redislua/redislua/internal/testserver"
)

func main() {
	log.SetFlags(0)
	_, err := testserver.Start(context.Background(), testserver.Spec{})
	testserver.Shutdown()
	if err != nil {
		log.Fatal(err)
	}
}
