package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/wire"
)

const (
	inquiryLimit = 10 * time.Second
	inquiryPoll  = 250 * time.Millisecond
	// Sentinels learn of a promotion that one of them has made within this time.
	promotionTime = 2 * time.Second
	// Cluster nodes take one another's word for a pong that is up to so many milliseconds ahead.
	pongTolerance = 500
	// enoughSentinels keeps connections that a sentinel has left behind from raising the bar for good.
	enoughSentinels = 3
)

// SentinelChannels are what an inquiry listens to. Every sentinel subscribes to
// the first, and greets on it every 2 s. The second sets inquirers apart from them.
var SentinelChannels = []string{"__sentinel__:hello", "__sentinel__:redislua"}

// CountSentinels asks how many listen to each.
var CountSentinels = append([]string{"PUBSUB", "NUMSUB"}, SentinelChannels...)

// inquire finds out in the background whether the node is in touch with half of
// its sentinels or, if it has none, of the Cluster's primaries. The rest are then
// too few to replace it. If the server forbids asking, nobody can tell, and Check says so.
func (n *node) inquire(r roster) {
	if !n.inquiring.CompareAndSwap(false, true) {
		return
	}
	n.engine.tasks.Go(func() {
		defer n.inquiring.Store(false)
		ctx, cancel := context.WithTimeout(n.life, inquiryLimit)
		defer cancel()
		began := mono.Now()
		var err error
		if r.sentinels > 0 {
			err = n.hearSentinels(ctx, min((r.sentinels+1)/2, enoughSentinels), r.awaited)
		} else {
			err = n.hearPrimaries(ctx)
		}
		if err == nil || Forbidden(err) {
			n.inTouch.Store(int64(began))
			_ = n.probe(n.engine.Timeout) // after a failure, the next batch asks
		}
	})
}

var errHeard = errors.New("enough sentinels were heard")

// hearSentinels does not count those that have promoted one of the replicas:
// they greet a deposed primary for 8 s before they demote it.
func (n *node) hearSentinels(ctx context.Context, enough int, replicas []string) error {
	if !tasks.Sleep(ctx, promotionTime) {
		return ctx.Err()
	}
	ctx, end := context.WithCancelCause(ctx)
	heard := map[string]bool{}
	end(n.engine.Driver.Subscribe(ctx, n.addr, SentinelChannels, func() {}, func(_, hello string) {
		const id, primary = 2, 5 // fields; the primary's are its host and port
		if fields := strings.Split(hello, ","); len(fields) > primary+1 && !slices.Contains(replicas, fields[primary]+","+fields[primary+1]) {
			heard[fields[id]] = true
		}
		if len(heard) >= enough {
			end(errHeard)
		}
	}))
	if err := context.Cause(ctx); !errors.Is(err, errHeard) {
		return err
	}
	return nil
}

func (n *node) hearPrimaries(ctx context.Context) error {
	since := n.facts.Load().now() + pongTolerance
	for tasks.Sleep(ctx, inquiryPoll) {
		nodes := n.ask(n.engine.Timeout, []wire.Command{{Args: []string{"CLUSTER", "NODES"}}})[0]
		if nodes.Err != nil || halfHeard(nodes.Reply.Str, since) {
			return nodes.Err
		}
	}
	return ctx.Err()
}

// halfHeard reports whether, by a reply to CLUSTER NODES, half of the primaries
// that own slots have answered since the given time. The node itself counts.
func halfHeard(nodes string, since int64) bool {
	const flags, pong, slots = 2, 5, 8 // columns
	balance := 0
	for line := range strings.Lines(nodes) {
		columns := strings.Fields(line)
		if len(columns) <= slots {
			continue
		}
		if at, _ := strconv.ParseInt(columns[pong], 10, 64); at > since || strings.Contains(columns[flags], "myself") {
			balance++
		} else {
			balance--
		}
	}
	return balance >= 0
}
