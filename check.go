package redislua

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
)

// Finding is a setting that endangers a guarantee.
type Finding struct {
	Node    string // the primary's address on a Cluster, and otherwise empty
	Problem string
	Fix     string
}

func (f Finding) String() string {
	return strings.TrimPrefix(f.Node+": ", ": ") + f.Problem + "; " + f.Fix
}

// Check examines the client, and each primary's eviction policy, persistence
// and ACL. It changes nothing. Call it at start-up and log what it finds.
func (r *Runner) Check(ctx context.Context) ([]Finding, error) {
	c := core.Of(r)
	var findings []Finding
	client, err := c.Driver.Describe()
	if err != nil {
		return nil, err
	}
	for _, risk := range client.Risks {
		findings = append(findings, Finding{Problem: risk.Problem, Fix: risk.Fix})
	}
	nodes, err := c.Primaries(ctx)
	for _, node := range nodes {
		e := examination{core: c, node: node}
		e.run(ctx)
		findings, err = append(findings, e.findings...), errors.Join(err, e.err)
	}
	return findings, err
}

// An examination is Check's visit to one primary.
type examination struct {
	core     *core.Core
	node     engine.Node
	findings []Finding
	err      error
}

func (e *examination) run(ctx context.Context) {
	reply, _ := e.ask(ctx, "INFO")
	info, _ := reply.Text()
	switch {
	case e.err != nil:
		return
	case strings.Contains(info, "_mode:sentinel"):
		e.found("the server is a sentinel, which stores nothing", "give the client the name of the primary as well")
		return
	case strings.Contains(info, "_mode:cluster") && !e.core.Cluster:
		e.found("the server is a node of a Cluster, so keys on other nodes cannot be reached", "use a Cluster client")
	}
	if e.commands(ctx); e.err == nil {
		e.channels(ctx)
		e.replicas(ctx, info)
		e.settings(ctx, info)
	}
}

func (e *examination) found(problem, fix string) {
	e.findings = append(e.findings, Finding{e.node.Addr(), problem, fix})
}

// ask runs a command, and returns the server's refusal if there is one.
func (e *examination) ask(ctx context.Context, command ...string) (Reply, ServerError) {
	result := e.core.One(ctx, engine.Request{Node: e.node, Command: command})
	refusal, refused := errors.AsType[ServerError](result.Err)
	// Some trials are meant to be refused, and writes may be at maxmemory.
	code, _, _ := strings.Cut(string(refusal), " ")
	failed := !refused || code == "NOAUTH" || code == "WRONGPASS" || code != "OOM" && errors.Is(result.Err, ErrUnavailable)
	if failed && e.err == nil {
		e.err = result.Err
	}
	return Reply{result.Reply}, refusal
}

// trials has every command that the toolkit uses, with arguments that make it do nothing.
// K stands for a key that does not exist.
var trials = []string{
	"EVALSHA 0 0", "EVAL return 0", "TIME", "INFO server", "WAIT 0 0", "SCAN 0 COUNT 1",
	"GET K", "MGET K", "SET K v XX", "GETRANGE K 0 0", "SETRANGE K -1 v", "STRLEN K",
	"DEL K", "UNLINK K", "EXISTS K", "RENAME K K", "PTTL K", "PEXPIRE K 1", "PERSIST K",
	"HGET K f", "HMGET K f", "HSET K f v f", "HSETNX K f v", "HDEL K f", "HGETALL K",
	"SETBIT K -1 0", "BITCOUNT K", "BITOP OR K K",
}

func (e *examination) commands(ctx context.Context) {
	key := e.core.Keys.Check(0)
	for n := 1; n < 1<<16 && e.core.Owner(key) != e.node; n++ {
		key = e.core.Keys.Check(n)
	}
	var missing []string
	for _, trial := range trials {
		command := strings.Fields(trial)
		for i := range command {
			if command[i] == "K" {
				command[i] = key
			}
		}
		if _, refusal := e.ask(ctx, command...); e.err != nil {
			return
		} else if engine.Forbidden(refusal) {
			missing = append(missing, "+"+strings.ToLower(command[0]))
		}
	}
	if e.core.Cluster {
		if _, refusal := e.ask(ctx, "ASKING"); engine.Forbidden(refusal) {
			missing = append(missing, "+asking")
		}
	}
	if len(missing) > 0 {
		e.found("the ACL forbids commands or keys that redislua uses",
			fmt.Sprintf("grant %s and ~%s", strings.Join(missing, " "), e.core.Keys.All()))
	}
}

func (e *examination) channels(ctx context.Context) {
	channels := []string{e.core.Hub.Wake(), e.core.Hub.Inbox(), e.core.Keys.Evict("")}
	forbidden := false
	for _, channel := range channels {
		_, refusal := e.ask(ctx, "PUBLISH", channel, "#check")
		forbidden = forbidden || engine.Forbidden(refusal)
	}
	if forbidden || e.forbidsListening(ctx, channels) {
		e.found("the ACL forbids pub/sub, so waiters poll and local tiers stay off",
			"grant +publish +subscribe and &"+e.core.Keys.All())
	}
}

func (e *examination) forbidsListening(ctx context.Context, channels []string) bool {
	// A client may take longer to give up than the caller can wait.
	trial, done := context.WithTimeout(ctx, e.core.Timeout)
	defer done()
	ended := make(chan error, 1)
	e.core.Tasks.Go(func() { ended <- e.core.Driver.Subscribe(trial, e.node.Addr(), channels, done, func(_, _ string) {}) })
	select {
	case err := <-ended:
		return engine.Forbidden(err)
	case <-trial.Done():
		return false
	}
}

func (e *examination) replicas(ctx context.Context, info string) {
	const blind = "the ACL hides whether a primary that loses a replica is cut off, so a failover can lose its writes"
	switch {
	case len(engine.OnlineReplicas(info)) == 0 || e.core.Replicas > 0:
	case e.core.Replicas < 0:
		e.found("the primary has replicas and Options.NoReplicaWait is set, so a failover can lose a lock or an invalidation",
			"unset Options.NoReplicaWait")
	case engine.InfoField(info, "cluster_enabled") == "1":
		if _, refusal := e.ask(ctx, "CLUSTER", "NODES"); engine.Forbidden(refusal) {
			e.found(blind, "grant +cluster|nodes, or set Options.Replicas")
		}
	default:
		sentinels, refusal := e.ask(ctx, engine.CountSentinels...)
		if engine.Forbidden(refusal) || sentinels.value.At(1).Int > 0 && e.forbidsListening(ctx, engine.SentinelChannels) {
			e.found(blind, "grant +pubsub|numsub +subscribe and &__sentinel__:*, or set Options.Replicas")
		}
	}
}

func (e *examination) settings(ctx context.Context, info string) {
	setting := func(name string) (string, bool) {
		reply, _ := e.ask(ctx, "CONFIG", "GET", name)
		return reply.value.At(1).Str, len(reply.value.Items) == 2
	}

	if policy := engine.InfoField(info, "maxmemory_policy"); info != "" && policy != "noeviction" && engine.InfoField(info, "maxmemory") != "0" {
		e.found("maxmemory-policy "+policy+" can evict a held lock or a lease, which allows a second holder",
			"set maxmemory-policy noeviction, or keep locks on a server that has it")
	}
	if coverage, _ := setting("cluster-require-full-coverage"); e.core.Cluster && coverage == "yes" {
		e.found("with cluster-require-full-coverage yes, one dead shard stops all others", "set it to no")
	}

	const (
		risk = "a restart can bring back invalidated entries and an older filter"
		fix  = `set appendonly yes with appendfsync always, or turn persistence off with appendonly no and save ""`
	)
	appendOnly := engine.InfoField(info, "aof_enabled") == "1"
	save, readable := setting("save")
	switch fsync, _ := setting("appendfsync"); {
	case e.err != nil:
	case !readable:
		e.found("CONFIG GET is not available, so it is unknown whether "+risk, "check by hand: "+fix)
	case appendOnly && fsync != "always":
		e.found("with appendfsync "+fsync+", "+risk, fix)
	case !appendOnly && save != "":
		e.found("with snapshots alone, "+risk, fix)
	}
}
