package contender

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis/rueidislock"
)

// rueidisLockPatience bounds one wait. rueidislock can miss a wake-up and then sleeps for good.
const rueidisLockPatience = 250 * time.Millisecond

func openDefaultRueidisLock(_ context.Context, env *Env, config LockConfig) (Lock, error) {
	return openRueidisLock(env, config, rueidislock.LockerOption{})
}

// openOneKeyRueidisLock has the options that rueidislock's README gives for speed on one server.
func openOneKeyRueidisLock(_ context.Context, env *Env, config LockConfig) (Lock, error) {
	return openRueidisLock(env, config, rueidislock.LockerOption{KeyMajority: 1, NoLoopTracking: true})
}

func openRueidisLock(env *Env, config LockConfig, option rueidislock.LockerOption) (Lock, error) {
	option.ClientOption = env.rueidisOption()
	option.KeyPrefix = env.Namespace + "lock"
	locker, err := rueidislock.NewLocker(option)
	if err != nil {
		return nil, err
	}
	env.own(locker)

	attempt := tryRueidisLock // spares the uncontended rows a timer
	if config.Contended {
		attempt = awaitRueidisLock
	}
	return func(ctx context.Context, name string, work func()) error {
		for {
			// An attempt at a free lock fails too, if the server takes 20 ms to answer.
			err := attempt(ctx, locker, name, work)
			if err == nil || ctx.Err() != nil {
				return err
			}
		}
	}, nil
}

func tryRueidisLock(ctx context.Context, locker rueidislock.Locker, name string, work func()) error {
	_, release, err := locker.TryWithContext(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	work()
	return nil
}

// awaitRueidisLock uses a timer that it can stop, since a deadline would also cut the hold short.
func awaitRueidisLock(ctx context.Context, locker rueidislock.Locker, name string, work func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(rueidisLockPatience, cancel)
	_, release, err := locker.WithContext(ctx, name)
	inTime := patience.Stop()
	if err != nil {
		return err
	}
	defer release()
	if !inTime {
		return errors.New("the lock came as the wait was cancelled")
	}
	work()
	return nil
}
