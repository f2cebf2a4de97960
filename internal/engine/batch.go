package engine

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

// Limits of one merged command, which keep it to about a millisecond.
const (
	maxMergedGets  = 512
	maxMergedBytes = 128 << 10
)

// A batch is one pipeline. Its worker reuses it.
type batch struct {
	node *node
	jobs []*job

	parts    []part
	open     []int // the parts that can take more jobs
	commands []wire.Command
	args     []string // backs the commands' arguments

	probes int    // how many of the first commands ask the node about itself
	wanted int    // the replicas that the final WAIT asks for, if there is one
	known  *facts // when it left
	sent   mono.Time
}

// A part is one command and the jobs that it serves.
type part struct {
	jobs    []*job
	size    int
	command int
}

// send writes the jobs whose callers are still there, and reads the replies.
// It returns how many it sent, and about how many bytes came back.
func (b *batch) send() (calls, bytes int) {
	e := b.node.engine
	facts := b.node.facts.Load()
	b.known = facts
	deadline, confirm := b.sent+e.Timeout, false
	for _, j := range b.jobs {
		if j.takeOff() {
			b.place(j, facts != nil && facts.unsharded)
			deadline, confirm = max(deadline, j.group.deadline), confirm || j.Confirm
		}
	}
	if len(b.parts) == 0 {
		return 0, 0
	}

	if facts == nil || b.sent-facts.at > factsLife {
		b.commands = appendProbes(b.commands)
	}
	b.probes = len(b.commands)
	for i := range b.parts {
		b.encode(&b.parts[i])
	}
	if b.wanted = 0; confirm {
		b.wanted = b.node.quorum(facts)
	}
	if b.wanted > 0 {
		b.commands = append(b.commands, wire.Command{Args: []string{"WAIT", strconv.Itoa(b.wanted), Millis(e.Timeout / 2)}})
	}

	ctx, cancel := context.WithDeadline(context.Background(), mono.Deadline(deadline))
	e.Driver.Send(ctx, b.node.addr, b.commands)
	cancel()

	for _, p := range b.parts {
		reply := &b.commands[p.command].Reply
		calls, bytes = calls+len(p.jobs), bytes+len(reply.Str)
		for i := range reply.Items {
			bytes += len(reply.Items[i].Str)
		}
	}
	return calls, bytes
}

// place merges j into an open part or gives it a new one.
func (b *batch) place(j *job, unsharded bool) {
	limit, size := j.mergeLimit(), j.size()
	for i, index := range b.open {
		p := &b.parts[index]
		first := p.jobs[0]
		if limit == 0 || first.Script != j.Script || !slices.Equal(first.Shared, j.Shared) {
			continue
		}
		if (unsharded || first.Key == j.Key) && len(p.jobs) < limit && p.size+size <= maxMergedBytes {
			p.jobs, p.size = append(p.jobs, j), p.size+size
			return
		}
		b.open = slices.Delete(b.open, i, i+1)
		break
	}
	if limit > 0 && len(b.open) < 16 {
		b.open = append(b.open, len(b.parts))
	}
	b.parts = slices.Grow(b.parts, 1)[:len(b.parts)+1]
	p := &b.parts[len(b.parts)-1]
	p.jobs, p.size = append(p.jobs, j), size
}

func (j *job) mergeLimit() int {
	switch {
	case j.alone || j.Alone || j.asking != nil || j.Command != nil || j.Keys != nil:
		return 0
	case j.Script == nil:
		return maxMergedGets
	default:
		return j.Script.traits.Merge
	}
}

func (b *batch) encode(p *part) {
	first := p.jobs[0]
	if first.asking != nil {
		b.commands = append(b.commands, wire.Command{Args: []string{"ASKING"}})
	}
	start := len(b.args)
	switch {
	case first.Command != nil:
		b.args = append(b.args, first.Command...)
	case first.Script != nil:
		b.encodeScript(p)
	case len(p.jobs) == 1:
		b.args = append(b.args, "GET", first.Key)
	default:
		b.args = append(b.args, "MGET")
		b.encodeKeys(p)
	}
	p.command = len(b.commands)
	b.commands = append(b.commands, wire.Command{Args: b.args[start:], Key: first.Key})
}

func (b *batch) encodeScript(p *part) {
	first := p.jobs[0]
	if slices.ContainsFunc(p.jobs, func(j *job) bool { return j.source }) {
		b.args = append(b.args, "EVAL", first.Script.source)
	} else {
		b.args = append(b.args, "EVALSHA", first.Script.digest)
	}
	if first.Keys != nil {
		b.args = append(append(b.args, strconv.Itoa(len(first.Keys))), first.Keys...)
	} else {
		b.args = append(b.args, strconv.Itoa(len(p.jobs)))
		b.encodeKeys(p)
	}
	b.args = append(b.args, first.Shared...)
	for _, j := range p.jobs {
		b.args = append(b.args, j.Args...)
	}
}

func (b *batch) encodeKeys(p *part) {
	for _, j := range p.jobs {
		b.args = append(b.args, j.Key)
	}
}

// settle finishes or re-sends the count jobs that were sent, and empties the batch.
func (b *batch) settle(count int) {
	defer b.reset()
	if count == 0 {
		return
	}
	took := mono.Since(b.sent)
	b.report(count, took)
	l := b.landing(took)
	for _, p := range b.parts {
		l.settle(p.jobs, &b.commands[p.command])
	}
}

func (b *batch) report(count int, took time.Duration) {
	if r := b.node.engine.Reporter; r.Hooked() {
		e := event.Event{Kind: event.Batch, Name: b.node.addr, Count: count, Duration: took}
		if err := b.commands[len(b.commands)-1].Err; broken(err) {
			e.Err = unavailable(err)
		}
		r.Emit(context.Background(), e)
	}
}

func (b *batch) reset() {
	for i := range b.parts {
		b.parts[i].jobs = emptied(b.parts[i].jobs)
	}
	b.parts, b.open = b.parts[:0], b.open[:0]
	b.jobs, b.commands, b.args = emptied(b.jobs), emptied(b.commands), emptied(b.args)
}

// emptied keeps a slice's room and lets go of what it pointed to.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
