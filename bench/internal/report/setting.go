package report

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redislua/redislua/bench/internal/row"
)

// Setting describes the machine, the versions and the rounds of a run.
func Setting(redisVersion string, plan row.Plan, took time.Duration) string {
	return fmt.Sprintf("- Hardware: %s. The callers and the servers share it, over loopback.\n"+
		"- Software: Redis %s, %s on %s/%s, GOMAXPROCS %d.\n"+
		"- Libraries: %s.\n"+
		"- Run: %s, %d interleaved rounds of at least %v for each library in each row, %v in all.\n",
		hardware(), redisVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0),
		libraries(), time.Now().Format(time.DateOnly), plan.Rounds, plan.Period, took.Round(time.Second))
}

func hardware() string {
	parts := []string{fmt.Sprintf("%d logical CPUs", runtime.NumCPU())}
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		parts = append(parts, model)
	}
	if kib, err := strconv.ParseFloat(strings.TrimSuffix(procField("/proc/meminfo", "MemTotal"), " kB"), 64); err == nil {
		parts = append(parts, fmt.Sprintf("%.0f GiB of memory", kib/(1<<20)))
	}
	return strings.Join(parts, ", ")
}

// procField returns the value of a "name: value" line, or "" on a system that has no such file or line.
func procField(path, name string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.+)$`).FindSubmatch(text)
	if match == nil {
		return ""
	}
	return string(match[1])
}

// libraries gives the versions of the clients and peers that this program was built with.
func libraries() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	owners := []string{"redis", "go-redis", "go-redsync", "bsm", "zeromicro"}
	var versions []string
	for _, module := range build.Deps {
		path := strings.TrimPrefix(module.Path, "github.com/")
		if owner, _, _ := strings.Cut(path, "/"); slices.Contains(owners, owner) {
			versions = append(versions, path+" "+module.Version)
		}
	}
	return strings.Join(versions, ", ")
}
