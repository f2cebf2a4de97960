package main

import (
	"context"
	"fmt"
	"time"
)

const method = `%d products in SQLite, read by %d instances, each with its own go-redis client.
Every query is delayed by %v, to stand for a database across a network. That
delay does not grow with load, so a crowd costs less here than it would in life.
plain     GET, query, SET. Caches "not found"; reads the database if Redis fails.
redislua  Filter, Jitter %v, MaxLoads %d an instance. No local tier, nothing stale.

`

// compare runs every scenario on both caches, printing each row as it is measured.
func compare(ctx context.Context, w *world) error {
	fmt.Printf(method, w.products, instances, queryLatency, jitter, maxLoads)
	all := scenarios(w.scale)
	for _, s := range all {
		fmt.Printf("%-13s %s\n", s.name, s.story)
	}
	fmt.Printf("\n%-29s %-28s %6s %s\n", "", "----- database queries -----", "", "----- latency -----")
	printRow("", "", "reads", "total", "at once", "in "+rateWindow.String(), "errors", "p50", "p99")
	for _, s := range all {
		plain, err := runTrial(ctx, w, s, newPlainCache)
		if err != nil {
			return fmt.Errorf("%s, plain: %w", s.name, err)
		}
		plain.print(s.name, "plain")
		toolkit, err := runTrial(ctx, w, s, newToolkitCache)
		if err != nil {
			return fmt.Errorf("%s, redislua: %w", s.name, err)
		}
		toolkit.print("", "redislua")
		if toolkit.errors > 0 || !s.kept(toolkit.burden) {
			return fmt.Errorf("%s: redislua promises no errors and %s", s.name, s.promise)
		}
	}
	fmt.Print("\n\"at once\" and \"in ", rateWindow, "\" are peaks. Jitter and a cap lower them at a price:\n",
		"entries expire sooner, and reads queue when the cap is reached.\n")
	return nil
}

func (r result) print(scenario, cache string) {
	printRow(scenario, cache, len(r.latencies), r.queries, r.atOnce, r.inWindow, r.errors,
		millis(r.percentile(50)), millis(r.percentile(99)))
}

func printRow(cells ...any) { fmt.Printf("%-13v %-8v %6v %8v %9v %9v %6v %9v %9v\n", cells...) }

func millis(d time.Duration) string { return fmt.Sprintf("%.1fms", d.Seconds()*1000) }
