package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/examples/shop/sale"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/lock"
)

// A fleet is two instances, one on each client, and what they share.
type fleet struct {
	a, b  *instance
	path  string
	db    *store.Store
	node  *testserver.Node
	redis *redis.Client
}

func startFleet(t *testing.T) *fleet {
	t.Helper()
	server, err := testserver.Start(t.Context(), testserver.Spec{})
	check(t, err)
	t.Cleanup(server.Stop)
	f := &fleet{path: filepath.Join(t.TempDir(), "shop.db"), node: server.Nodes()[0]}
	f.redis = f.node.Client()
	t.Cleanup(func() { _ = f.redis.Close() })
	f.db, err = store.Open(t.Context(), f.path)
	check(t, err)
	t.Cleanup(func() { check(t, f.db.Close()) })
	url := "-redis=redis://" + server.Addrs()[0]
	f.a = startInstance(t, "-client=goredis", "-db="+f.path, url)
	f.b = startInstance(t, "-client=rueidis", "-db="+f.path, url)
	return f
}

func TestWithoutRedisReadsGoOnAndWritesAreRefused(t *testing.T) {
	f := startFleet(t)
	p, path := f.create(t, f.a)
	f.a.expect(t, http.StatusCreated, "POST", path+"/sale", `{"items":1}`)
	check(t, f.node.Kill())
	for _, in := range f.both() {
		in.expect(t, http.StatusServiceUnavailable, "PUT", path, `{"name":"teapot"}`)
		in.expect(t, http.StatusServiceUnavailable, "PUT", path+"/orders/1", "")
		if got := decode[store.Product](t, in.expect(t, http.StatusOK, "GET", path, "")); got != p {
			t.Errorf("got %v, want %v", got, p)
		}
	}
}

func TestTwoInstances(t *testing.T) {
	f := startFleet(t)
	t.Run("writes reach the other's local tier", f.writes)
	t.Run("pages match the database", f.pages)
	t.Run("unknown ids stay off the database", f.unknownIDs)
	t.Run("bad requests are refused", f.badRequests)
	t.Run("a sale sells each item once", f.sale)
	t.Run("shutdown finishes a request", f.shutdown)
	t.Run("each tick ran once", f.ticks)
}

func (f *fleet) both() []*instance { return []*instance{f.a, f.b} }

func (f *fleet) create(t *testing.T, in *instance) (p store.Product, path string) {
	t.Helper()
	p = decode[store.Product](t, in.expect(t, http.StatusCreated, "POST", "/products", `{"name":"kettle","cents":2500}`))
	return p, fmt.Sprintf("/products/%d", p.ID)
}

// agrees reports whether the instance serves what the database holds.
func (f *fleet) agrees(t *testing.T, in *instance, id int64) bool {
	t.Helper()
	rows, err := f.db.Products(t.Context(), []int64{id})
	check(t, err)
	status, reply := in.send(t, "GET", fmt.Sprintf("/products/%d", id), "")
	if want, exists := rows[id]; exists {
		return status == http.StatusOK && decode[store.Product](t, reply) == want
	}
	return status == http.StatusNotFound
}

func (f *fleet) writes(t *testing.T) {
	const localHits = `redislua_cache_reads_total{cache="products",result="local"}`
	for i, writer := range f.both() {
		reader := f.both()[1-i]
		p, path := f.create(t, writer)
		for _, write := range []struct {
			method, body string
			want         store.Product
		}{
			{"PUT", `{"name":"teapot","cents":900}`, store.Product{ID: p.ID, Name: "teapot", Cents: 900}},
			{"DELETE", "", store.Product{}},
		} {
			before := reader.metric(t, localHits)
			redistest.Eventually(t, patience, "a local hit", func() bool {
				return f.agrees(t, reader, p.ID) && reader.metric(t, localHits) > before
			})
			writer.expect(t, http.StatusOK, write.method, path, write.body)
			if rows, err := f.db.Products(t.Context(), []int64{p.ID}); err != nil || rows[p.ID] != write.want {
				t.Fatalf("after %s the database has %v, %v", write.method, rows, err)
			}
			if !f.agrees(t, writer, p.ID) {
				t.Fatalf("the writer does not read its own %s", write.method)
			}
			// Well short of the local TTL, so that only an eviction will do.
			redistest.Eventually(t, patience/2, "the other to follow", func() bool { return f.agrees(t, reader, p.ID) })
		}
	}
}

func (f *fleet) pages(t *testing.T) {
	var want []store.Product
	for i := range pageSize + 3 {
		p, _ := f.create(t, f.both()[i%2])
		want = append(want, p)
	}
	for _, in := range f.both() {
		for page := range slices.Chunk(want, pageSize) {
			path := fmt.Sprintf("/products?after=%d", page[0].ID-1)
			if got := decode[[]store.Product](t, in.expect(t, http.StatusOK, "GET", path, "")); !slices.Equal(got, page) {
				t.Errorf("%s is %v, want %v", path, got, page)
			}
		}
	}
}

func (f *fleet) unknownIDs(t *testing.T) {
	const loads = "redislua_cache_load_duration_seconds_count"
	for _, in := range f.both() {
		before := in.metric(t, loads)
		for id := range 10 {
			for _, method := range []string{"PUT", "DELETE", "GET"} {
				in.expect(t, http.StatusNotFound, method, fmt.Sprintf("/products/%d", 1_000_000+id), `{"name":"x"}`)
			}
		}
		if after := in.metric(t, loads); after != before {
			t.Errorf("the database was asked %v times", after-before)
		}
		if got := in.metric(t, `redislua_events_total{event="cache.filter.rejected"`); got < 10 {
			t.Errorf("the filter rejected %v ids, want at least 10", got)
		}
	}
}

func (f *fleet) badRequests(t *testing.T) {
	_, path := f.create(t, f.a)
	for _, r := range [][3]string{
		{"GET", "/products/0"},
		{"GET", "/products/kettle"},
		{"GET", "/products?after=kettle"},
		{"POST", "/products", `{"name":`},
		{"PUT", path, `{"name":"kettle","cents":-1}`},
		{"POST", path + "/sale", `{"items":0}`},
		{"PUT", path + "/orders/" + strings.Repeat("x", maxOrderID+1)},
	} {
		f.a.expect(t, http.StatusBadRequest, r[0], r[1], r[2])
	}
	f.a.expect(t, http.StatusNotFound, "PUT", path+"/orders/before-the-sale", "")
}

func (f *fleet) sale(t *testing.T) {
	const items, buyers = 18, 25
	p, path := f.create(t, f.a)
	f.b.expect(t, http.StatusCreated, "POST", path+"/sale", fmt.Sprintf(`{"items":%d}`, items))
	f.a.expect(t, http.StatusConflict, "POST", path+"/sale", `{"items":1000}`)

	// Every buyer sends the same order to both instances at once.
	var statuses [buyers][2]int
	var replies [buyers][2][]byte
	var all sync.WaitGroup
	for buyer := range buyers {
		for i, in := range f.both() {
			all.Go(func() {
				statuses[buyer][i], replies[buyer][i] = in.send(t, "PUT", fmt.Sprintf("%s/orders/%d", path, buyer), "")
			})
		}
	}
	all.Wait()

	orders, err := f.db.Orders(t.Context(), p.ID)
	check(t, err)
	stock, err := f.db.Stock(t.Context(), p.ID)
	check(t, err)
	if len(orders) != items || !slices.Equal(stock, make([]int, sale.Segments)) {
		t.Fatalf("%d orders for %d items, and %v left", len(orders), items, stock)
	}
	for buyer := range buyers {
		at := slices.IndexFunc(orders, func(o store.Order) bool { return o.ID == fmt.Sprint(buyer) })
		for i, status := range statuses[buyer] {
			soldOut := at < 0 && status == http.StatusConflict
			sold := at >= 0 && status == http.StatusOK && decode[store.Order](t, replies[buyer][i]) == orders[at]
			if !sold && !soldOut {
				t.Errorf("buyer %d was told %d %s; the orders are %v", buyer, status, replies[buyer][i], orders)
			}
		}
	}
	payments := func() int { return len(f.a.logged("payment authorized")) + len(f.b.logged("payment authorized")) }
	redistest.Eventually(t, patience, "one payment for each item", func() bool { return payments() == items })

	// The database still knows an order that Redis has forgotten.
	remembered, err := f.redis.Keys(t.Context(), "shop:*order:*").Result()
	check(t, err)
	check(t, f.redis.Del(t.Context(), remembered...).Err())
	if again := decode[store.Order](t, f.b.expect(t, http.StatusOK, "PUT", path+"/orders/"+orders[0].ID, "")); again != orders[0] {
		t.Errorf("a repeat gave %v, want %v", again, orders[0])
	}
}

func (f *fleet) shutdown(t *testing.T) {
	redistest.Eventually(t, patience, "three ticks", func() bool {
		return len(f.a.logged("job done"))+len(f.b.logged("job done")) >= 3
	})
	p, path := f.create(t, f.a)
	f.a.expect(t, http.StatusCreated, "POST", path+"/sale", `{"items":2}`)
	runner, err := redislua.New(goredisdriver.New(f.redis), redislua.Options{Prefix: "shop", Timeout: patience})
	check(t, err)
	defer runner.Close()
	locker, err := lock.New(runner, lock.Config{TTL: patience})
	check(t, err)
	lease, err := locker.Acquire(t.Context(), sale.LockName(p.ID))
	check(t, err)

	var buying sync.WaitGroup
	defer buying.Wait()
	for i, in := range f.both() {
		buying.Go(func() {
			if status, reply := in.send(t, "PUT", fmt.Sprintf("%s/orders/last-%d", path, i), ""); status != http.StatusOK {
				t.Errorf("the request in progress got %d %s", status, reply)
			}
		})
	}
	redistest.Eventually(t, patience, "both orders to queue", func() bool {
		state, err := locker.Inspect(t.Context(), sale.LockName(p.ID))
		return err == nil && state.Waiting == 2
	})
	f.a.terminate(t)
	f.b.terminate(t)
	check(t, lease.Release(t.Context()))
	check(t, f.a.wait())
	check(t, f.b.wait())
}

func (f *fleet) ticks(t *testing.T) {
	db, err := sql.Open("sqlite", f.path)
	check(t, err)
	defer db.Close()
	ran := map[int64]bool{}
	for _, e := range append(f.a.logged("job done"), f.b.logged("job done")...) {
		if ran[e.Tick] {
			t.Errorf("tick %d ran twice", e.Tick)
		}
		ran[e.Tick] = true
		var orders int
		if err := db.QueryRowContext(t.Context(), `SELECT orders FROM reports WHERE tick = ?`, e.Tick).Scan(&orders); err != nil {
			t.Errorf("the report of tick %d: %v", e.Tick, err)
		}
	}
	if len(ran) < 3 {
		t.Errorf("only %d ticks ran", len(ran))
	}
}
