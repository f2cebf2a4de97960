package row

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/server"
)

const (
	// screenBelow is the share of the best peer's result under which a peer runs no further.
	screenBelow = 0.6
	// screeningRounds is more than one so that a single hiccup cannot drop the best peer.
	screeningRounds = 2
	// The warm-up and each screening round last these fractions of a round.
	warmUpDivisor    = 4
	screeningDivisor = 3
	// roundTripCalls is the number of calls whose median duration gives the count of round trips.
	roundTripCalls = 5
)

// Plan says how long to measure.
type Plan struct {
	Rounds int
	Period time.Duration // of one entrant's turn in a round
}

// Run measures a row on an emptied server. An entrant's failure is recorded in its Score;
// the error is for what prevents any measurement.
func Run(ctx context.Context, fleet *server.Fleet, r Row, plan Plan) (Result, error) {
	srv, err := fleet.Server(ctx, r.Topology)
	if err != nil {
		return Result{}, err
	}
	if err := srv.Flush(ctx); err != nil {
		return Result{}, err
	}
	period := plan.Period * time.Duration(cmp.Or(r.Stretch, 1))
	result := Result{Row: r, Scores: make([]Score, len(r.Entrants))}
	players := make([]*player, len(r.Entrants))
	for i, entrant := range r.Entrants {
		result.Scores[i].Identity = entrant.Identity
		players[i] = enter(ctx, entrant, &result.Scores[i], srv, i)
		players[i].turn(ctx, period/warmUpDivisor)
	}
	screen(ctx, &result, players, period/screeningDivisor)
	for round := range plan.Rounds {
		for i := range players {
			players[(i+round)%len(players)].scoredTurn(ctx, period) // a different entrant opens each round
		}
	}
	for _, p := range players {
		p.leave()
	}
	if r.CountRoundTrips {
		err = countRoundTrips(ctx, fleet, &result)
	}
	return result, cmp.Or(ctx.Err(), err)
}

// screen gives the peers short rounds, and drops those always far behind in every metric that picks a peer.
func screen(ctx context.Context, result *Result, players []*player, period time.Duration) {
	peers := slices.DeleteFunc(slices.Clone(players), func(p *player) bool { return p.score.Ours })
	if len(peers) < 2 {
		return
	}
	for range screeningRounds {
		for _, p := range peers {
			p.scoredTurn(ctx, period)
		}
	}
	for _, p := range peers {
		p.score.Screened = p.score.Err == nil && result.outclassed(*p.score)
	}
	for _, p := range peers {
		if p.score.Finished() {
			p.score.Rounds = nil
		}
	}
}

func (r Result) outclassed(peer Score) bool {
	return !slices.ContainsFunc(r.Goals, func(g Goal) bool {
		best, _ := r.BestPeer(g.PeerBy)
		return g.PeerBy.Compare(peer.Rounds, best.Rounds).Max >= screenBelow
	})
}

// countRoundTrips repeats the row's call over a slow link and divides the extra time by the link's delay.
// That counts the round trips a caller waits for, however many commands each one carries.
func countRoundTrips(ctx context.Context, fleet *server.Fleet, result *Result) error {
	distant, err := fleet.Server(ctx, server.Distant)
	if err != nil {
		return err
	}
	if err := distant.Flush(ctx); err != nil {
		return err
	}
	for i, entrant := range result.Entrants {
		score := &result.Scores[i]
		p := enter(ctx, entrant, score, distant, i)
		p.workload.MaxCalls = roundTripCalls
		slow := p.turn(ctx, time.Second)
		p.leave()
		score.RoundTrips = (slow.P50 - measure.P50.Median(score.Rounds)) / server.DistantDelay.Seconds()
	}
	return nil
}

// player is an entrant with its connections open.
type player struct {
	env      *contender.Env
	workload Workload
	score    *Score
}

func enter(ctx context.Context, entrant Entrant, score *Score, srv *server.Server, seat int) *player {
	p := &player{env: &contender.Env{Server: srv, Namespace: fmt.Sprintf("c%d", seat)}, score: score}
	if score.Finished() {
		p.workload, score.Err = entrant.Open(ctx, p.env)
	}
	return p
}

func (p *player) leave() { p.score.Err = errors.Join(p.score.Err, p.env.Close()) }

func (p *player) scoredTurn(ctx context.Context, period time.Duration) {
	if sample := p.turn(ctx, period); p.score.Finished() {
		p.score.Rounds = append(p.score.Rounds, sample)
	}
}

// turn runs the workload once, unless the entrant is out of the row.
func (p *player) turn(ctx context.Context, period time.Duration) measure.Sample {
	var sample measure.Sample
	if p.score.Finished() {
		sample, p.score.Err = p.workload.run(ctx, period, p.env.Server)
	}
	return sample
}

func (w Workload) run(ctx context.Context, period time.Duration, srv *server.Server) (measure.Sample, error) {
	if w.Prepare != nil {
		if err := w.Prepare(ctx); err != nil {
			return measure.Sample{}, fmt.Errorf("before the round: %w", err)
		}
	}
	sample, err := w.Measure(ctx, period, srv)
	if err != nil {
		return measure.Sample{}, err
	}
	if w.Verify != nil {
		if err := w.Verify(ctx, sample); err != nil {
			return measure.Sample{}, fmt.Errorf("after the round: %w", err)
		}
	}
	return sample, nil
}
