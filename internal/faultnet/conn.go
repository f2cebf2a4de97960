package faultnet

import (
	"errors"
	"net"
)

// clientConn is the client's end of a relay. It is a real socket, so that
// deadlines, errors and go-redis's check of idle connections behave as usual.
type clientConn struct {
	*net.TCPConn
	link   *Link
	remote net.Addr
}

func (c *clientConn) Write(p []byte) (int, error) {
	c.link.writes.Add(1)
	return c.TCPConn.Write(p)
}

// RemoteAddr is the server's: go-redis goes by it to close the connections to a
// demoted primary.
func (c *clientConn) RemoteAddr() net.Addr { return c.remote }

// socketPair returns the two ends of a new loopback connection.
func socketPair() (dialled, accepted *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = listener.Close() }()
	if dialled, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	if accepted, err = listener.AcceptTCP(); err != nil {
		return nil, nil, errors.Join(err, dialled.Close())
	}
	return dialled, accepted, nil
}
