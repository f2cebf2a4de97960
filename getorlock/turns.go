package getorlock

import (
	"context"
	"sync"
	"sync/atomic"
)

// turns lines up this process's writers of each key, so that only one asks Redis.
type turns struct {
	busy  atomic.Int32
	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	turn    chan struct{}
	writers int
}

func (t *turns) enter(ctx context.Context, key string) (leave func(), err error) {
	l := t.join(key, 1)
	select {
	case l.turn <- struct{}{}:
		return func() { <-l.turn; t.join(key, -1) }, nil
	case <-ctx.Done():
		t.join(key, -1)
		return nil, ctx.Err()
	}
}

// join changes the number of writers in a key's line.
func (t *turns) join(key string, change int) *line {
	t.busy.Add(int32(change))
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[key]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1)}
		t.lines[key] = l
	}
	if l.writers += change; l.writers == 0 {
		delete(t.lines, key)
	}
	return l
}
