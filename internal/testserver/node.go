package testserver

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

const (
	configFile = "server.conf"
	logFile    = "server.log"
)

// Node is one server process, with a port and a data directory that outlive it.
// Its methods are safe for concurrent use.
type Node struct {
	// Addr is its host and port, the same for clients and for the other nodes.
	Addr string

	deployment *Deployment
	port       int
	dir        string
	password   string
	args       []string

	mu     sync.Mutex
	pid    string // empty while it is down
	frozen bool
}

// Kill ends the process with SIGKILL, and returns once it is gone. Killing a
// node that is down does nothing.
func (n *Node) Kill() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pid == "" {
		return nil
	}
	_, err := n.deployment.host.run(fmt.Sprintf("signal KILL %s && wait %[1]s; true", n.pid))
	n.pid, n.frozen = "", false
	return err
}

// Restart kills the process if it is running, and starts another on the same
// port and data directory. It returns once that one has loaded its data and
// answers; Deployment.WaitReady waits for it to rejoin the others.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Kill(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return launch(ctx, []*Node{n})
}

// Freeze stops the process with SIGSTOP: its connections stay open, and silent.
func (n *Node) Freeze() error { return n.setFrozen(true, "STOP") }

// Thaw lets a frozen process go on, with SIGCONT.
func (n *Node) Thaw() error { return n.setFrozen(false, "CONT") }

func (n *Node) setFrozen(frozen bool, signal string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.signalLocked(signal); err != nil {
		return err
	}
	n.frozen = frozen
	return nil
}

func (n *Node) signalLocked(name string) error {
	if _, err := n.deployment.host.run("signal " + quote(name, n.pid)); err != nil {
		return fmt.Errorf("%s: %w", n.Addr, errExited)
	}
	return nil
}

// Log returns the last lines that the node's processes have logged.
func (n *Node) Log() (string, error) {
	return n.deployment.host.run("tail -n 40 " + n.dir + "/" + logFile)
}

// launch starts the nodes' processes together, and waits until each answers.
func launch(ctx context.Context, nodes []*Node) error {
	for _, n := range nodes {
		if err := n.spawn(); err != nil {
			return err
		}
	}
	return pollEach(ctx, nodes, checkAnswers)
}

func (n *Node) spawn() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pid != "" {
		return fmt.Errorf("%s is already running", n.Addr)
	}
	h := n.deployment.host
	command := quote(append([]string{h.flavour.server(), "./" + configFile}, n.args...)...)
	pid, err := h.run(fmt.Sprintf("(cd %s && exec %s) >>%[1]s/%[3]s 2>&1 & echo $!", n.dir, command, logFile))
	if err != nil {
		return err
	}
	n.pid = pid
	return nil
}

func checkAnswers(ctx context.Context, n *Node) error {
	n.mu.Lock()
	err := n.signalLocked("0")
	n.mu.Unlock()
	if err != nil {
		log, logErr := n.Log()
		return errors.Join(fmt.Errorf("%w:\n%s", errExited, log), logErr)
	}
	// Dialling first keeps go-redis from logging each refused connection.
	if err := checkListens(ctx, n.Addr, n.deployment.TLSConfig); err != nil {
		return err
	}
	return n.Do(ctx, "PING").Err()
}

// responsive reports whether the node is neither killed nor frozen.
func (n *Node) responsive() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pid != "" && !n.frozen
}
