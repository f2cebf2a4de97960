package getorlock

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	fastjson "github.com/segmentio/encoding/json"
)

// Codec turns values into bytes and back. It must be safe for concurrent use.
// Decode may keep its argument.
type Codec[V any] interface {
	Encode(V) ([]byte, error)
	Decode([]byte) (V, error)
}

// JSON returns the codec that follows encoding/json. Naming it in Config.Codec
// accepts what JSON changes: unexported fields come back as zero, and a number in
// an interface as a float64.
func JSON[V any]() Codec[V] { return jsonCodec[V]{} }

type jsonCodec[V any] struct {
	audit bool // what the value's interfaces hold
}

func (c jsonCodec[V]) Encode(value V) ([]byte, error) {
	data, err := json.Marshal(&value)
	if err == nil && c.audit {
		if t := changedInJSON(reflect.ValueOf(&value)); t != nil {
			return nil, lossError(fmt.Sprintf("an interface in it holds a %v, which JSON would bring back as another type; "+
				"use a concrete type, or accept that with Config.Codec: getorlock.JSON", t))
		}
	}
	// This escape is how encoding/json replaces bytes that it cannot represent.
	replaced := []byte(`\ufffd`)
	if bytes.Contains(data, replaced) && bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), replaced) {
		return nil, errNotUTF8
	}
	return data, err
}

// Decode runs on every hit, so it uses a decoder that reads Encode's output alike, several times faster.
func (jsonCodec[V]) Decode(data []byte) (value V, err error) {
	if mayOverflow(data) {
		err = json.Unmarshal(data, &value)
	} else {
		err = fastjson.Unmarshal(data, &value)
	}
	return value, err
}

// mayOverflow reports whether data has so many digits in a row that the fast decoder
// could wrap them around, where a field had a wider type when the entry was written.
func mayOverflow(data []byte) bool {
	const digits = 10 * strconv.IntSize / 32
	// Each window is read backwards, so that any other byte skips all the windows that hold it.
	for start, i := 0, digits-1; i < len(data); {
		switch {
		case data[i] < '0' || data[i] > '9':
			start, i = i+1, i+digits
		case i == start:
			return true
		default:
			i--
		}
	}
	return false
}

// A lossError says how JSON would change a value, without quoting it.
type lossError string

func (e lossError) Error() string { return string(e) }

const errNotUTF8 lossError = "a string in it is not UTF-8, which JSON would change; use []byte or another Codec"

// A coder applies the cache's codec, or none to strings and byte slices.
type coder[V any] struct {
	codec Codec[V]
	text  bool
	// shareable says that callers cannot change a value for one another.
	shareable bool
}

func newCoder[V any](codec Codec[V], immutable bool) (coder[V], error) {
	t := reflect.TypeFor[V]()
	c := coder[V]{codec: codec, shareable: immutable || flat(t)}
	switch {
	case codec != nil:
	case t.Kind() == reflect.String:
		c.text = true
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
	default:
		audit := jsonAudit{seen: map[place]bool{}}
		if part := audit.lost(t, false); part != "" {
			return c, fmt.Errorf("getorlock: Config.Codec is nil, but JSON would lose %s; "+
				`change the type, tag the field json:"-", or accept the loss with Codec: getorlock.JSON`, part)
		}
		c.codec = jsonCodec[V]{audit: audit.loose}
	}
	return c, nil
}

func (c *coder[V]) encode(value V) (payload string, err error) {
	switch {
	case c.codec != nil:
		payload, err = c.encodeWithCodec(value)
	case c.text:
		payload = reflect.ValueOf(value).String()
	default:
		payload = string(reflect.ValueOf(value).Bytes())
	}
	if err == nil && len(payload) > maxValue {
		err = fmt.Errorf("getorlock: the value is %d bytes long; the limit is %d", len(payload), maxValue)
	}
	return payload, err
}

func (c *coder[V]) encodeWithCodec(value V) (payload string, err error) {
	defer guardCodec("encoded", &err)
	data, err := c.codec.Encode(value)
	return string(data), err
}

func (c *coder[V]) decode(payload string) (value V, err error) {
	switch {
	case c.codec != nil:
		return c.decodeWithCodec(payload)
	case c.text:
		reflect.ValueOf(&value).Elem().SetString(payload)
	default:
		reflect.ValueOf(&value).Elem().SetBytes([]byte(payload))
	}
	return value, nil
}

func (c *coder[V]) decodeWithCodec(payload string) (value V, err error) {
	defer guardCodec("decoded", &err)
	return c.codec.Decode([]byte(payload))
}

// guardCodec turns a codec's failure or panic into a codecError.
func guardCodec(verb string, err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the codec panicked: %v", r)
	}
	if *err != nil {
		*err = &codecError{verb, *err}
	}
}

// A codecError may quote the value, so it is not logged as it is.
type codecError struct {
	verb  string
	cause error
}

func (e *codecError) Error() string {
	return fmt.Sprintf("getorlock: the value cannot be %s: %v", e.verb, e.cause)
}

func (e *codecError) Unwrap() error { return e.cause }

// Redacted is the text for the log.
func (e *codecError) Redacted() string {
	if _, safe := errors.AsType[lossError](e.cause); safe {
		return e.Error()
	}
	return fmt.Sprintf("getorlock: the value cannot be %s (%T); the event hook has the details", e.verb, e.cause)
}
