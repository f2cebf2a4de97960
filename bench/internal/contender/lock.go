package contender

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"
)

const (
	// lockTTL and lockPoll are for the peers that have no default of their own.
	lockTTL  = 10 * time.Second
	lockPoll = 10 * time.Millisecond
)

var errNotHeld = errors.New("the lock was no longer held at its release")

// Lock waits for the named lock, calls work, and releases the lock.
type Lock func(ctx context.Context, name string, work func()) error

// LockConfig is what every lock is given.
type LockConfig struct {
	// Contended says that callers will have to wait for each other.
	Contended bool
}

// Locks returns every lock.
func Locks() []Of[LockConfig, Lock] {
	return append(OurLocks(),
		peer("rueidislock", openDefaultRueidisLock),
		peer("rueidislock/one-key", openOneKeyRueidisLock),
		peer("redsync/go-redis", openRedsyncOnGoRedis),
		peer("redsync/rueidis", openRedsyncOnRueidis),
		peer("bsm/redislock", openRedisLock),
		peer("go-zero", openZeroLock),
	)
}

func openRedsyncOnGoRedis(_ context.Context, env *Env, _ LockConfig) (Lock, error) {
	return redsyncLock(redsyncgoredis.NewPool(env.goRedis())), nil
}

func openRedsyncOnRueidis(_ context.Context, env *Env, _ LockConfig) (Lock, error) {
	client, err := env.rueidis()
	if err != nil {
		return nil, err
	}
	return redsyncLock(redsyncrueidis.NewPool(rueidiscompat.NewAdapter(client))), nil
}

// redsyncLock keeps redsync's back-off, but like the others it does not give up.
func redsyncLock(pool redsyncredis.Pool) Lock {
	locks := redsync.New(pool)
	keepTrying := redsync.WithTries(math.MaxInt)
	return func(ctx context.Context, name string, work func()) error {
		mutex := locks.NewMutex(name, keepTrying)
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		work()
		return released(mutex.UnlockContext(ctx))
	}
}

func openRedisLock(_ context.Context, env *Env, _ LockConfig) (Lock, error) {
	locks := redislock.New(env.goRedis())
	options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(lockPoll)}
	return func(ctx context.Context, name string, work func()) error {
		held, err := locks.Obtain(ctx, name, lockTTL, options)
		if err != nil {
			return err
		}
		work()
		return held.Release(ctx)
	}, nil
}

// openZeroLock polls, since go-zero's lock cannot wait.
func openZeroLock(_ context.Context, env *Env, _ LockConfig) (Lock, error) {
	store, err := env.goZero()
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, name string, work func()) error {
		mutex := zeroredis.NewRedisLock(store, name)
		mutex.SetExpire(int(lockTTL / time.Second))
		for {
			acquired, err := mutex.AcquireCtx(ctx)
			if err != nil {
				return err
			}
			if acquired {
				work()
				return released(mutex.ReleaseCtx(ctx))
			}
			time.Sleep(lockPoll)
		}
	}, nil
}

func released(wasHeld bool, err error) error {
	if err == nil && !wasHeld {
		return errNotHeld
	}
	return err
}
