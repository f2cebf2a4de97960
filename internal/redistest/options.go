package redistest

import (
	"crypto/tls"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/faultnet"
	"github.com/redislua/redislua/internal/testserver"
)

// Option changes a client or a Runner from its defaults.
type Option func(*settings)

type settings struct {
	addrs          []string
	masterName     string
	plain          bool
	link           *faultnet.Link
	tls            *tls.Config
	user, password string
	resp2          bool
	readReplicas   bool
	clientCache    bool
	runner         []func(*redislua.Options)
	edits          []scriptEdit
}

func (e *Env) settings(opts []Option) settings {
	d := e.Deployment
	s := settings{addrs: d.Addrs(), masterName: d.MasterName, tls: d.TLSConfig, password: d.Spec.Password}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// Via sends all the client's connections through link. rueidis connects as it is
// created, so break the link only afterwards.
func Via(link *faultnet.Link) Option {
	return func(s *settings) { s.link, s.tls = link, nil }
}

// Only makes the client take one node for a single Redis, whatever it is.
func Only(n *testserver.Node) Option {
	return func(s *settings) { s.addrs, s.masterName, s.plain = []string{n.Addr}, "", true }
}

// With edits the Runner's options.
func With(edit func(*redislua.Options)) Option {
	return func(s *settings) { s.runner = append(s.runner, edit) }
}

// RESP2 makes the client speak the older protocol, which has no ClientCache.
func RESP2() Option {
	return func(s *settings) { s.resp2 = true }
}

// User makes the client log in to the data nodes as an ACL user that the test
// has created.
func User(name, password string) Option {
	return func(s *settings) { s.user, s.password = name, password }
}

// ReadReplicas lets the client send read-only commands to replicas. On a
// standalone deployment only rueidis has such a setting.
func ReadReplicas() Option {
	return func(s *settings) { s.readReplicas = true }
}

// ClientCache switches on go-redis's client-side caching. That of rueidis is on
// by default.
func ClientCache() Option {
	return func(s *settings) { s.clientCache = true }
}
