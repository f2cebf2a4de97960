package lock

import "context"

type leaseKey struct{}

// A leaseContext looks at the clock whenever it is asked, so that a process
// that wakes from a pause cannot find its lease valid.
type leaseContext struct {
	context.Context
	lease *Lease
}

func (c *leaseContext) verify() {
	for _, h := range c.lease.holds {
		h.verify()
	}
}

func (c *leaseContext) Done() <-chan struct{} {
	c.verify()
	return c.Context.Done()
}

func (c *leaseContext) Err() error {
	c.verify()
	return c.Context.Err()
}

func (c *leaseContext) Value(key any) any {
	if key == (leaseKey{}) {
		return c.lease
	}
	return c.Context.Value(key)
}
