package getorlock_test

import (
	"testing"
	"time"

	"github.com/redislua/redislua/getorlock"
)

func TestACallerWhoJoinsLateGetsAllOfMaxWait(t *testing.T) {
	const maxWait = 400 * time.Millisecond
	each(t, func(t *testing.T, w *world) {
		impatient := w.process(config{MaxWait: maxWait})
		// A lease of another process that no stall outlasts.
		_, err := w.Admin.Set(w.ctx, w.entry("k"), "\xc1R\x01-"+string(make([]byte, 12))+"L\x00\x7f\xff\xff\xff\xff\xfftoken--1", 0).Result()
		must(t, err)
		first := w.crowd(1, impatient)[0]
		time.Sleep(maxWait / 2)
		start := time.Now()
		w.getFails(impatient, "k", getorlock.ErrBusy)
		between(t, "the late caller's wait", time.Since(start), maxWait, patience)
		first.fails(getorlock.ErrBusy)
	})
}
