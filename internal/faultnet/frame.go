package faultnet

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// frame is one complete RESP2 or RESP3 value.
type frame struct {
	raw    []byte
	leaves []string // its strings and numbers, depth first
}

func readFrame(r *bufio.Reader) (frame, error) {
	var f frame
	for missing := 1; missing > 0; missing-- {
		children, err := f.readElement(r)
		if err != nil {
			return frame{}, err
		}
		missing += children
	}
	return f, nil
}

// readElement reads a leaf, or the header of an aggregate, and returns how many
// more elements that announces.
func (f *frame) readElement(r *bufio.Reader) (int, error) {
	line, err := r.ReadBytes('\n')
	if err != nil {
		return 0, err
	}
	f.raw = append(f.raw, line...)
	kind, text := line[0], string(bytes.TrimSpace(line[1:]))
	if !strings.ContainsRune("$!=*~>%|", rune(kind)) {
		f.leaves = append(f.leaves, text)
		return 0, nil
	}
	size, err := strconv.Atoi(text)
	switch {
	case err != nil:
		return 0, fmt.Errorf("not RESP: %q", line)
	case size < 0:
		return 0, nil
	case kind == '%':
		return 2 * size, nil
	case kind == '|': // attributes, then the value they describe
		return 2*size + 1, nil
	case kind == '*' || kind == '~' || kind == '>':
		return size, nil
	}
	blob := make([]byte, size+len("\r\n"))
	if _, err := io.ReadFull(r, blob); err != nil {
		return 0, err
	}
	f.raw = append(f.raw, blob...)
	f.leaves = append(f.leaves, string(blob[:size]))
	return 0, nil
}

// text is what a match is looked for in.
func (f frame) text() string { return strings.ToLower(strings.Join(f.leaves, " ")) }

// opensWith reports whether f is an array or a push that begins with one of words.
func (f frame) opensWith(words ...string) bool {
	return (f.raw[0] == '*' || f.isPush()) && len(f.leaves) > 0 &&
		slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, f.leaves[0]) })
}

func (f frame) isPush() bool    { return f.raw[0] == '>' }
func (f frame) isMessage() bool { return f.opensWith("message", "pmessage", "smessage") }

// changesSubscription holds both for such a request and for its confirmations.
func (f frame) changesSubscription() bool {
	return f.opensWith("subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe")
}

// asksForResend reports whether f is an error that clients answer by sending
// the request again.
func (f frame) asksForResend() bool {
	if f.raw[0] != '-' {
		return false
	}
	code, _, _ := strings.Cut(f.leaves[0], " ")
	return slices.Contains([]string{"NOSCRIPT", "MOVED", "ASK", "TRYAGAIN"}, code)
}
