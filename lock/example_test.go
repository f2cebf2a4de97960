package lock_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func exampleLocker() (*lock.Locker, func()) {
	runner, stop := redistest.ExampleRunner()
	locker, err := lock.New(runner, lock.Config{})
	check(err)
	return locker, stop
}

func ExampleLocker_Do() {
	runner, stop := redistest.ExampleRunner() // in a service: redislua.New
	defer stop()
	locker, err := lock.New(runner, lock.Config{TTL: 10 * time.Second})
	check(err)

	err = locker.Do(context.Background(), "order:42", func(ctx context.Context, _ *lock.Lease) error {
		fmt.Println("working; ctx ends if the lock is lost")
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// working; ctx ends if the lock is lost
	// <nil>
}

func ExampleLocker_Acquire() {
	locker, stop := exampleLocker()
	defer stop()
	ctx := context.Background()

	first, err := locker.Acquire(ctx, "order:42", lock.WaitAtMost(5*time.Second))
	check(err)
	check(first.Release(ctx))
	second, err := locker.Acquire(ctx, "order:42")
	check(err)
	defer func() { check(second.Release(ctx)) }()

	fmt.Println("the fence rose:", second.Fence() > first.Fence())
	// Output: the fence rose: true
}

func ExampleLocker_TryAcquire() {
	locker, stop := exampleLocker()
	defer stop()
	ctx := context.Background()

	lease, err := locker.TryAcquire(ctx, "report")
	check(err)
	defer func() { check(lease.Release(ctx)) }()

	_, err = locker.TryAcquire(ctx, "report")
	fmt.Println(errors.Is(err, lock.ErrNotAcquired))
	// Output: true
}

func ExampleLocker_AcquireAll() {
	locker, stop := exampleLocker()
	defer stop()
	ctx := context.Background()

	lease, err := locker.AcquireAll(ctx, []string{"account:7", "account:3"})
	check(err)
	defer func() { check(lease.Release(ctx)) }()

	_, err = locker.TryAcquire(ctx, "account:3")
	fmt.Println(err)
	// Output: acquire "account:3": lock: not acquired
}

func ExampleLocker_Once() {
	locker, stop := exampleLocker()
	defer stop()

	for range 2 {
		err := locker.Once(context.Background(), "payment:1001", 24*time.Hour, func(context.Context) error {
			fmt.Println("charged")
			return nil
		})
		fmt.Println("duplicate:", errors.Is(err, lock.ErrAlreadyDone))
	}
	// Output:
	// charged
	// duplicate: false
	// duplicate: true
}

func ExampleLocker_Inspect() {
	locker, stop := exampleLocker()
	defer stop()
	ctx := context.Background()

	lease, err := locker.Acquire(ctx, "report")
	check(err)
	defer func() { check(lease.Release(ctx)) }()

	state, err := locker.Inspect(ctx, "report")
	check(err)
	fmt.Println("ours:", state.Holders[0].Owner == lease.Owner(), "waiting:", state.Waiting)
	// Output: ours: true waiting: 0
}

func ExampleLease_Downgrade() {
	locker, stop := exampleLocker()
	defer stop()
	ctx := context.Background()

	writer, err := locker.Acquire(ctx, "prices")
	check(err)
	reader, err := writer.Downgrade(ctx)
	check(err)
	defer func() { check(reader.Release(ctx)) }()

	other, err := locker.TryAcquire(ctx, "prices", lock.Shared())
	check(err)
	defer func() { check(other.Release(ctx)) }()
	_, err = locker.TryAcquire(ctx, "prices")
	fmt.Println("two readers, and a writer gets:", err)
	// Output: two readers, and a writer gets: acquire "prices": lock: not acquired
}

func ExampleReentrant() {
	locker, stop := exampleLocker()
	defer stop()

	check(locker.Do(context.Background(), "order:42", func(ctx context.Context, outer *lock.Lease) error {
		return locker.Do(ctx, "order:42", func(_ context.Context, inner *lock.Lease) error {
			fmt.Println("the same hold:", inner.Fence() == outer.Fence())
			return nil
		}, lock.Reentrant())
	}))
	// Output: the same hold: true
}

func ExampleSegments() {
	locker, stop := exampleLocker()
	defer stop()
	ctx := context.Background()

	soldOut := []int{0, 1, 3}
	lease, err := locker.Acquire(ctx, "stock:42", lock.Segments(4, soldOut...))
	check(err)
	defer func() { check(lease.Release(ctx)) }()

	fmt.Println("selling from bucket", lease.Segment())
	// Output: selling from bucket 2
}
