package engine

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

// A landing decides the fate of each job of a batch that has come back.
type landing struct {
	node    *node
	took    time.Duration
	success Result // what every successful job gets, besides its reply

	demoted     error // the node turned out not to be a primary
	unconfirmed error // why the batch's writes do not count
	reconfirm   bool  // sending them again may make them count
}

func (b *batch) landing(took time.Duration) landing {
	n := b.node
	l := landing{node: n, took: took}
	last := &b.commands[len(b.commands)-1]
	if broken(last.Err) {
		n.suspect()
	} else if last.Err == nil {
		n.measure(took)
	}
	var probeErr error
	if b.probes > 0 {
		if probeErr = n.learn(b.commands[:b.probes], b.sent); errors.Is(probeErr, errNotPrimary) {
			l.demoted = unavailable(probeErr)
			n.suspect()
		}
	}

	facts := n.facts.Load()
	quorum := n.quorum(facts)
	l.success = Result{Now: math.MaxInt64, Replicated: quorum > 0}
	if facts != nil {
		l.success.Now = facts.now()
	}
	switch {
	case b.wanted > 0 && last.Err != nil:
		l.unconfirmed, l.reconfirm = unavailable(fmt.Errorf("WAIT failed: %w", last.Err)), broken(last.Err)
	case b.wanted > 0 && last.Reply.Int < int64(b.wanted) && b.known != nil && b.known.process != facts.process:
		// What is known now is about another server, which may not be the one that took the write.
		l.unconfirmed, l.reconfirm = unavailable(errors.New("the primary changed before its replicas confirmed the write")), true
	case b.wanted > 0 && last.Reply.Int < int64(min(b.wanted, quorum)):
		l.unconfirmed = unavailable(fmt.Errorf("%d of %d replicas confirmed the write in time; "+
			"one is slow or has left, or the primary is cut off", last.Reply.Int, b.wanted))
	case quorum > b.wanted:
		l.unconfirmed, l.reconfirm = unavailable(errors.New("the write was sent before a replica was known")), true
	case n.engine.Replicas == 0 && facts == nil:
		l.unconfirmed = unavailable(fmt.Errorf("the node did not describe itself: %w", probeErr))
	case n.engine.Replicas == 0:
		l.unconfirmed = facts.blind
	}
	return l
}

func (l *landing) settle(jobs []*job, c *wire.Command) {
	if c.Err != nil {
		for _, j := range jobs {
			l.failed(j, c.Err, len(jobs) > 1)
		}
		return
	}
	width := len(c.Reply.Items) / len(jobs)
	for i, j := range jobs {
		switch {
		case len(jobs) == 1:
			l.answered(j, c.Reply)
		case j.Script == nil:
			l.answered(j, c.Reply.At(i))
		default:
			l.answered(j, wire.List(c.Reply.Items[i*width:(i+1)*width]...))
		}
	}
}

func (l *landing) answered(j *job, reply wire.Reply) {
	result := l.success
	result.Reply = reply
	switch {
	case l.demoted != nil && j.Lane != User:
		result.Err = l.demoted
	case j.Confirm && l.reconfirm:
		l.retry(j, true, l.unconfirmed)
		return
	case j.Confirm:
		result.Err = l.unconfirmed
	}
	j.finish(result)
}

func (l *landing) failed(j *job, err error, merged bool) {
	refusal, ok := errors.AsType[wire.ServerError](err)
	if !ok {
		l.retry(j, !errors.Is(err, wire.ErrNotSent), unavailable(err))
		return
	}
	cluster := &l.node.engine.cluster
	code, detail, _ := strings.Cut(string(refusal), " ")
	switch {
	case code == "NOSCRIPT" && strings.HasPrefix(detail, "No matching script") && !j.source:
		j.source = true
		l.retry(j, false, unavailable(err))
	case (code == "MOVED" || code == "ASK") && cluster.redirect(j, l.node, code, detail):
		l.retry(j, false, unavailable(err))
	case code == "MOVED" && !l.node.engine.Cluster && j.Lane != User:
		j.finish(Result{Err: fmt.Errorf("redislua: the server is a node of a Cluster; use a Cluster client: %w", err)})
	case code == "TRYAGAIN" && strings.HasPrefix(detail, "Multiple keys"):
		j.alone, j.asking = true, nil
		l.retry(j, false, unavailable(err))
	case j.Lane != User && strings.Contains(string(refusal), "attempted to access a non local key"):
		// The key expired or was deleted in mid-script while its slot migrates. The next attempt gets ASK.
		l.retry(j, true, unavailable(err))
	case stopsNode(string(refusal)):
		l.node.suspect()
		j.finish(Result{Err: unavailable(err)})
	case merged:
		// One key's error must not be another's. The script may have served some.
		j.alone = true
		l.retry(j, code != "CROSSSLOT", err)
	case code == "CROSSSLOT":
		j.finish(Result{Err: wire.ErrCrossSlot})
	case stopsWrites(string(refusal)):
		j.finish(Result{Err: unavailable(err)})
	default:
		j.finish(Result{Err: err})
	}
}

// retry sends j again if that is safe and there is time, and otherwise fails it with err.
func (l *landing) retry(j *job, mayHaveRun bool, err error) {
	j.land(mayHaveRun)
	j.attempts++
	pause := time.Duration(min(max(j.attempts-3, 0), 10)) * 5 * time.Millisecond
	e := l.node.engine
	again := func() { e.submitOne(j) }
	switch {
	case j.Lane == User && mono.Now() >= j.group.deadline:
		j.fail(j.group.lateError())
	// Without a connection, one more try covers a stale route; the breaker does the rest.
	// A try that would outlast the caller would only hide the cause, and that nothing was sent.
	case errors.Is(err, wire.ErrNotSent) && (j.attempts > 1 || mono.Now()+l.took >= j.group.deadline):
		j.fail(err)
	case mayHaveRun && !j.repeatable(), mono.Now()+pause >= j.group.deadline:
		j.fail(err)
	case pause == 0:
		again()
	default:
		time.AfterFunc(pause, again)
	}
}
