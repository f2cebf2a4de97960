package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/examples/shop/sale"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/lock"
)

const (
	requestTimeout = 30 * time.Second
	maxBody        = 64 << 10
)

var errBadRequest = errors.New("bad request")

// endpoint serves fn's result as JSON, or its error under a fitting status.
func endpoint[T any](success int, fn func(*http.Request) (T, error)) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		result, err := fn(r.WithContext(ctx))
		if err == nil {
			writeJSON(w, success, result)
			return
		}
		status, text := statusOf(err), err.Error()
		if status >= http.StatusInternalServerError {
			slog.Error("request failed", "route", r.Pattern, "error", err)
			text = http.StatusText(status)
		}
		writeJSON(w, status, map[string]string{"error": text})
	}), maxBody)
}

func statusOf(err error) int {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case is(errBadRequest, getorlock.ErrInvalidKey):
		return http.StatusBadRequest
	case is(getorlock.ErrNotFound, store.ErrNotFound):
		return http.StatusNotFound
	case is(sale.ErrSoldOut, store.ErrSaleExists):
		return http.StatusConflict
	case is(redislua.ErrUnavailable, getorlock.ErrOverloaded, lock.ErrNotAcquired, lock.ErrLost, store.ErrFenced,
		context.DeadlineExceeded, context.Canceled):
		return http.StatusServiceUnavailable // worth sending again
	}
	return http.StatusInternalServerError
}

func readJSON[T any](r *http.Request) (T, error) {
	var body T
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return body, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return body, nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}
