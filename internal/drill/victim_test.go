package drill

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

// A victim is this test binary run again, as a client that will be killed or
// paused while it holds a lock, loads one row, updates another, and has a third
// in its local tier.
const (
	victimAddrEnv   = "REDISLUA_VICTIM_ADDR"
	victimDriverEnv = "REDISLUA_VICTIM_DRIVER"
)

// An order tells a victim its rows, which are at version 1. A second one lets it finish.
type order struct {
	Lock                     string
	Loaded, Updated, Watched int
}

// A sighting is what a victim believes.
type sighting struct {
	Hold     hold
	Began    time.Time // the read of the watched row
	Version  int       // 0 if that failed
	Busy     bool      // both the load and the update are under way
	Finished bool      // both have returned
}

// runVictim exits when its input ends, so it cannot outlive the test.
func runVictim(addr, kind string) {
	ctx, orders := context.Background(), json.NewDecoder(os.Stdin)
	var o order
	driver, _, err := connect(kind, []string{addr}, "", nil)
	if err = errors.Join(err, orders.Decode(&o)); err != nil {
		panic(err)
	}
	finish := make(chan struct{})
	go func() {
		_ = orders.Decode(new(order))
		close(finish)
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()

	var busy, finished atomic.Int64
	dawdle := func() int {
		busy.Add(1)
		<-finish
		return 1
	}
	runner := must(redislua.New(driver, redislua.Options{Logger: slog.New(slog.DiscardHandler)}))
	rows := must(getorlock.New(runner, getorlock.Config[int, int]{
		Name: "plain", Local: getorlock.LocalConfig{Size: 10}, NoBreaker: true,
		Load: func(_ context.Context, id int) (int, error) {
			if id != o.Loaded {
				return 0, errors.New("the table is in another process")
			}
			return dawdle(), nil
		},
	}))
	locker := must(lock.New(runner, lock.Config{TTL: shortTTL}))
	s := sighting{Hold: hold{Name: o.Lock, Holder: "a process on " + kind, TTL: shortTTL, Asked: time.Now()}}
	var lease *lock.Lease
	for lease == nil {
		lease, _ = locker.Acquire(ctx, o.Lock)
		time.Sleep(time.Millisecond)
	}
	s.Hold.begin(lease)
	go func() {
		_, _ = rows.Get(ctx, o.Loaded)
		finished.Add(1)
	}()
	go func() {
		for version := 0; version == 0; time.Sleep(time.Millisecond) {
			version, _ = rows.Update(ctx, o.Updated, func(context.Context) (int, error) { return dawdle(), nil })
		}
		finished.Add(1)
	}()
	for out := json.NewEncoder(os.Stdout); ; time.Sleep(20 * time.Millisecond) {
		s.Hold.observe(lease)
		s.Began, s.Busy, s.Finished = time.Now(), busy.Load() >= 2, finished.Load() == 2
		s.Version, _ = rows.Get(ctx, o.Watched)
		_ = out.Encode(s)
	}
}

// A victim is the parent's handle on one.
type victim struct {
	order
	process *os.Process
	orders  *json.Encoder
	last    atomic.Pointer[sighting]
	end     func()
}

func (d *drill) startVictim(kind string, firstID int) *victim {
	v := &victim{order: order{Lock: spell([]int{firstID})[0], Loaded: firstID, Updated: firstID + 1, Watched: firstID + 2}}
	for _, id := range v.rows() {
		d.plain.commit(id)
	}
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), victimAddrEnv+"="+d.target().Addr, victimDriverEnv+"="+kind)
	cmd.Stderr = os.Stderr
	sightings := json.NewDecoder(must(cmd.StdoutPipe()))
	v.orders = json.NewEncoder(must(cmd.StdinPipe()))
	check(d, cmd.Start())
	v.process = cmd.Process
	v.last.Store(new(sighting))

	var reading sync.WaitGroup
	reading.Go(func() {
		for s := new(sighting); sightings.Decode(s) == nil; s = new(sighting) {
			v.last.Store(s)
			if floor := d.plain.floor(v.Watched, nil, s.Began, localBound); s.Version != 0 && s.Version < floor {
				d.violate(staleRead, "%s got version %d after %d was acknowledged", s.Hold.Holder, s.Version, floor)
			}
		}
	})
	v.end = sync.OnceFunc(func() {
		_ = v.process.Kill()
		reading.Wait()
		_ = cmd.Wait()
		d.sawHold(v.last.Load().Hold)
	})
	d.Cleanup(v.end)
	check(d, v.orders.Encode(v.order))
	return v
}

func (v *victim) rows() []int { return []int{v.Loaded, v.Updated, v.Watched} }

// strike kills or pauses a victim on each driver, and has another client take over all that they held.
func strike(d *drill, signal syscall.Signal) {
	const firstID = 1_000_000
	rival := d.clients[d.round%len(d.clients)]
	victims := []*victim{d.startVictim(redistest.GoRedis, firstID+10*d.round), d.startVictim(redistest.Rueidis, firstID+10*d.round+5)}
	for _, v := range victims {
		redistest.Eventually(d, patience, "the process to be at work", func() bool {
			rival.get(rival.plain, v.Watched)
			return v.last.Load().Busy && v.last.Load().Version == 1
		})
	}
	for _, v := range victims {
		check(d, v.process.Signal(signal))
	}
	struck := time.Now()
	for _, v := range victims {
		succeed(d, "taking the lock over", func() error {
			h := hold{Name: v.Lock, Holder: rival.name, TTL: shortTTL, Asked: time.Now()}
			return rival.lockers[shortTTL].Do(d.Context(), v.Lock, func(_ context.Context, lease *lock.Lease) error {
				h.begin(lease)
				h.observe(lease)
				d.sawHold(h)
				return nil
			})
		})
	}
	d.stalls.bound(d.T, "taking the locks over", since(struck), shortTTL+time.Second)
	for _, v := range victims {
		for _, id := range v.rows() {
			redistest.Eventually(d, patience, "a write", func() bool { return rival.write(rival.plain, id) })
			redistest.Eventually(d, patience, "the row to be cached again", func() bool {
				got, _ := rival.plain.Lookup(d.Context(), id)
				return got.Source == getorlock.FromRedis || got.Source == getorlock.FromLocal
			})
		}
	}
	if signal == syscall.SIGSTOP {
		time.Sleep(localBound)
	}
	for _, v := range victims {
		if signal == syscall.SIGSTOP {
			check(d, v.orders.Encode(v.order))
			check(d, v.process.Signal(syscall.SIGCONT))
			redistest.Eventually(d, patience, "the process to finish", func() bool { return v.last.Load().Finished })
		}
		v.end()
		for _, c := range d.clients {
			succeed(d, "reading the process's rows", func() error { return c.getMany(c.plain, v.rows()) })
		}
	}
}
