// Package testserver starts real Redis deployments, reachable on loopback
// only, for the tests and the demo.
//
// The servers come from the first of these that works, and the choice is
// printed once to standard error:
//
//  1. a container started by testcontainers-go, from the official image or,
//     where no registry can be reached, from an image made of Debian's packages;
//  2. the redis-server on PATH;
//  3. on Debian, its packages unpacked in the user's cache directory.
//
// REDISLUA_BACKEND=docker or local forces the first, or the other two.
// REDISLUA_SERVER picks the flavour: redis7.0 (the default), redis8 or valkey8.
//
// Servers are children of one shell, in a container or on this machine, that
// reads its commands from this process. Starting one is therefore only a fork,
// and when this process dies the shell sees the end of its input and takes the
// servers, their files and the container with it.
//
// Docker's port forwarder accepts a connection before it knows whether a server
// is there, so a killed node resets connections where a local one refuses them.
package testserver
