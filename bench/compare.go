package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/redislua/redislua/bench/internal/report"
	"github.com/redislua/redislua/bench/internal/row"
	"github.com/redislua/redislua/bench/internal/server"
)

// ballastBytes stands in for a service's own heap. Without it the collector would run every few
// megabytes, and punish the libraries that allocate more than a real program does.
const ballastBytes = 64 << 20

// compare runs the rows, prints their tables, and publishes them if the run was complete.
func compare(ctx context.Context, fleet *server.Fleet, redisVersion string, sections []row.Section, o options) error {
	if o.publishes() {
		if err := checkPublishable(); err != nil {
			return err
		}
	}
	began := time.Now()
	results, err := runRows(ctx, fleet, sections, o.plan)
	if err != nil {
		return err
	}
	setting := report.Setting(redisVersion, o.plan, time.Since(began)) + "\n"
	fmt.Print(setting, report.Tables(results, o.verbose))
	if o.publishes() {
		err = publish(setting+report.Tables(results, false), report.Chart(results))
	}
	return errors.Join(err, ourFailures(results))
}

func runRows(ctx context.Context, fleet *server.Fleet, sections []row.Section, plan row.Plan) ([]report.Section, error) {
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	done, total := 0, 0
	for _, section := range sections {
		total += len(section.Rows)
	}
	began := time.Now()
	results := make([]report.Section, len(sections))
	for i, section := range sections {
		results[i] = report.Section{Title: section.Title, Notes: section.Notes}
		for _, r := range section.Rows {
			done++
			fmt.Fprintf(os.Stderr, "[%d/%d %v] %s", done, total, time.Since(began).Round(time.Second), r.Name)
			result, err := row.Run(ctx, fleet, r, plan)
			if err != nil {
				fmt.Fprintln(os.Stderr)
				return nil, fmt.Errorf("%s: %w", r.Name, err)
			}
			fmt.Fprintln(os.Stderr, progress(results[i].Results, result))
			results[i].Results = append(results[i].Results, result)
		}
	}
	return results, nil
}

func progress(earlier []row.Result, result row.Result) string {
	var line strings.Builder
	for _, s := range result.Scores {
		outcome := strings.ReplaceAll(report.Outcome(earlier, result, s), "**", "")
		if (s.Ours || s.Err != nil) && outcome != "" {
			fmt.Fprintf(&line, "  %s: %s", s.Name, outcome)
		}
	}
	return line.String()
}

func ourFailures(sections []report.Section) error {
	var errs []error
	for _, section := range sections {
		for _, result := range section.Results {
			for _, s := range result.Scores {
				if s.Ours && s.Err != nil {
					errs = append(errs, fmt.Errorf("%s failed in %s: %w", s.Name, result.Name, s.Err))
				}
			}
		}
	}
	return errors.Join(errs...)
}
