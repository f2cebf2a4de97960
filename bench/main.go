// Command bench compares redislua with other Go libraries on Redis servers that it starts itself.
//
// Run from its own directory without flags, it measures every row and rewrites the results in
// ../docs/performance.md and ../docs/performance.svg. With -run, with -only or with fewer than
// five rounds, it prints its tables and writes no file. It fails if redislua gave an error or a
// wrong answer; a missed target is only reported.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redislua/redislua/bench/internal/row"
	"github.com/redislua/redislua/bench/internal/server"
	"github.com/redislua/redislua/bench/internal/suite"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if server.IsProxy() {
		return server.ServeProxy(context.Background())
	}
	o, err := parseOptions()
	if err != nil {
		return err
	}
	sections := o.selection(suite.Sections())
	if len(sections) == 0 {
		return errors.New("no row matches; -list shows the rows and their contenders")
	}
	if o.list {
		list(sections)
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	fleet, err := server.NewFleet()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()
	standalone, err := fleet.Server(ctx, server.Standalone)
	if err != nil {
		return err
	}
	return profiled(o, func() error {
		if o.soak > 0 {
			return suite.Soak(ctx, standalone, o.soak, os.Stdout)
		}
		version, err := standalone.Version(ctx)
		if err != nil {
			return err
		}
		return compare(ctx, fleet, version, sections, o)
	})
}

func list(sections []row.Section) {
	for _, section := range sections {
		for _, r := range section.Rows {
			names := make([]string, len(r.Entrants))
			for i, entrant := range r.Entrants {
				names[i] = entrant.Name
			}
			fmt.Printf("%-36s %s\n", r.Name, strings.Join(names, " "))
		}
	}
}
