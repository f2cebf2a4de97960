package testserver

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// replyTimeout is long because a Client does not retry.
const replyTimeout = 20 * time.Second

// CLI runs the server's own redis-cli against the node, and returns what it
// printed, less the final newlines. As on any pipe, that is one bare value a
// line unless args ask for another format, and an error reply is output like
// any other unless they include -e. On Cluster, -c follows redirections.
func (n *Node) CLI(ctx context.Context, args ...string) (string, error) {
	d := n.deployment
	argv := []string{d.host.flavour.cli(), "-h", loopback, "-p", strconv.Itoa(n.port)}
	if n.password != "" {
		argv = append(argv, "--no-auth-warning", "-a", n.password)
	}
	if d.Spec.TLS {
		argv = append(argv, "--tls", "--cacert", d.dir+"/"+certificateFile)
	}
	return d.host.runProgram(ctx, n.dir, append(argv, args...))
}

// Eval puts script in a file and runs it with redis-cli --eval, as CLI does. On
// Cluster, call it on the primary of the keys.
func (n *Node) Eval(ctx context.Context, script []byte, keys []string, args ...string) (string, error) {
	file := n.dir + "/" + rand.Text() + ".lua"
	if err := n.deployment.host.writeFile(file, string(script)); err != nil {
		return "", err
	}
	return n.CLI(ctx, slices.Concat([]string{"--eval", file}, keys, []string{","}, args)...)
}

// Do sends one command on a connection of its own, and returns the reply in
// its RESP2 form.
func (n *Node) Do(ctx context.Context, args ...any) *redis.Cmd {
	c := n.Client()
	defer func() { _ = c.Close() }()
	return c.Do(ctx, args...)
}

// Client returns a new RESP2 client of this node alone, with one connection and
// no retries. The caller closes it.
func (n *Node) Client() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr:                     n.Addr,
		Password:                 n.password,
		TLSConfig:                n.deployment.TLSConfig,
		Protocol:                 2,
		PoolSize:                 1,
		MaxRetries:               -1,
		DialerRetries:            1,
		ReadTimeout:              replyTimeout,
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// fields runs a command that answers as INFO does, with lines of name:value.
func (n *Node) fields(ctx context.Context, args ...any) (map[string]string, error) {
	text, err := n.Do(ctx, args...).Text()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}
