package main

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/redislua/redislua/bench/internal/row"
)

// leastRounds is the fewest that give a median fit to publish.
const leastRounds = 5

type options struct {
	rows, contenders       *regexp.Regexp // nil selects all
	plan                   row.Plan
	list, verbose          bool
	cpuProfile, memProfile string
	soak                   time.Duration
}

func parseOptions() (options, error) {
	var o options
	pattern := func(into **regexp.Regexp) func(string) error {
		return func(text string) (err error) {
			*into, err = regexp.Compile(text)
			return err
		}
	}
	flag.Func("run", "run only the rows whose names match this `regexp`", pattern(&o.rows))
	flag.Func("only", "run only the contenders whose names match this `regexp`", pattern(&o.contenders))
	flag.BoolVar(&o.list, "list", false, "list the rows and their contenders, and run nothing")
	flag.IntVar(&o.plan.Rounds, "rounds", leastRounds, "interleaved rounds in each row")
	flag.DurationVar(&o.plan.Period, "time", 150*time.Millisecond,
		"each contender's time in a round; headline rows take 2 times this, and contended locks 6")
	flag.BoolVar(&o.verbose, "v", false, "print every contender's figures")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.StringVar(&o.memProfile, "memprofile", "", "write an allocation profile to this `file`")
	flag.DurationVar(&o.soak, "soak", 0, "instead of the rows, run a mixed load for this long and print memory use")
	flag.Parse()

	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; select rows with -run", flag.Arg(0))
	case o.plan.Rounds < 1:
		return o, errors.New("-rounds must be at least 1")
	case o.plan.Period <= 0:
		return o, errors.New("-time must be positive")
	case o.soak < 0:
		return o, errors.New("-soak must not be negative")
	}
	return o, nil
}

// publishes reports whether the run is complete enough to replace the documented results.
func (o options) publishes() bool {
	return o.rows == nil && o.contenders == nil && o.plan.Rounds >= leastRounds
}

// selection keeps the rows and contenders that were asked for.
func (o options) selection(sections []row.Section) []row.Section {
	excludes := func(pattern *regexp.Regexp, name string) bool { return pattern != nil && !pattern.MatchString(name) }
	for i := range sections {
		rows := sections[i].Rows
		for j := range rows {
			rows[j].Entrants = slices.DeleteFunc(rows[j].Entrants, func(e row.Entrant) bool { return excludes(o.contenders, e.Name) })
		}
		sections[i].Rows = slices.DeleteFunc(rows, func(r row.Row) bool { return excludes(o.rows, r.Name) || len(r.Entrants) == 0 })
	}
	return slices.DeleteFunc(sections, func(s row.Section) bool { return len(s.Rows) == 0 })
}
