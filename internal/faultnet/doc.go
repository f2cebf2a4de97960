// Package faultnet puts a faulty network between one Redis client and servers
// on loopback.
//
// The client is given Link.Dial as its dialer, so a Link covers every node that
// the client discovers. The link reads the protocol in both directions, which
// lets a test lose exactly the reply to one request, or only pub/sub messages.
//
// A match is a substring, in any case, of a request's arguments joined by
// single spaces: "evalsha", a key, or "get shop:42". The empty match fits every
// request, those of a client's handshake included.
//
// It is not built on toxiproxy, which sees bytes rather than requests, and
// which leaks goroutines when a client hangs up in the middle of a reply.
package faultnet
