package drill

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/testserver"
)

const (
	manual     = "../../docs/reliability.md"
	tableBegin = "<!-- drills:begin -->\n"
	tableEnd   = "<!-- drills:end -->"
	tableHead  = "| Fault | Calls | Failed | Rows read | Writes | Leases | Violations | Overlaps after a wipe | Peak loads " +
		"| Worst overrun | Longest stall | Recovery |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n"
)

// A result is what one drill measured.
type result struct {
	name                                string
	calls, failed, reads, writes, holds int
	violations, excused                 int
	peakLoads                           int64
	overrun, stall, recovery            time.Duration
}

func (r result) row() string {
	return fmt.Sprintf("| %s | %d | %d | %d | %d | %d | %d | %d | %d | %d ms | %d ms | %d ms |",
		r.name, r.calls, r.failed, r.reads, r.writes, r.holds, r.violations, r.excused, r.peakLoads,
		r.overrun.Milliseconds(), r.stall.Milliseconds(), r.recovery.Milliseconds())
}

// publish prints the table, and puts it in the manual if every drill ran and passed.
func publish(t *testing.T, setting string, results []result) {
	table, complete := tableHead, !t.Failed()
	for _, r := range results {
		if r.name == "" {
			complete = false
		} else {
			table += r.row() + "\n"
		}
	}
	fmt.Print("\n", table, "\n")
	if !complete {
		return
	}
	text, err := os.ReadFile(manual)
	check(t, err)
	before, rest, _ := strings.Cut(string(text), tableBegin)
	_, after, found := strings.Cut(rest, tableEnd)
	if !found {
		t.Fatalf("%s has no place for the table", manual)
	}
	check(t, os.WriteFile(manual, []byte(before+tableBegin+setting+"\n\n"+table+tableEnd+after), 0o644))
}

// describeSetting says where the drills run.
func describeSetting(t *testing.T) string {
	servers, err := testserver.Start(t.Context(), testserver.Spec{})
	check(t, err)
	defer servers.Stop()
	info := must(servers.Nodes()[0].Do(t.Context(), "INFO", "server").Text())
	server := "Redis " + engine.InfoField(info, "redis_version")
	if version := engine.InfoField(info, "valkey_version"); version != "" {
		server = "Valkey " + version
	}
	return fmt.Sprintf("Measured by `make drill` on %s and %s, with clients and servers sharing %d cores (%s/%s).",
		server, runtime.Version(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
}
