package redislua_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/redislua/redislua/internal/testserver"
)

// codeBlocks returns a Markdown file's fenced blocks in one language.
func codeBlocks(t *testing.T, file, language string) (blocks []string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func markdownFiles() []string {
	return slices.Concat(must(filepath.Glob("*.md")), must(filepath.Glob("docs/*.md")), must(filepath.Glob("examples/*.md")))
}

// preamble is what a block may take for granted.
const preamble = `
type Product struct {
	ID    int64
	Name  string
	Price int64
}

var (
	ctx      = context.Background()
	id       int64
	db       *sql.DB
	driver   redislua.Driver
	runner   *redislua.Runner
	products *getorlock.Cache[int64, Product]
	locker   *lock.Locker
	filter   *bloomlua.Filter
)

func loadProduct(_ context.Context, id int64) (Product, error) { return Product{id, "kettle", 2500}, nil }
`

const module = "github.com/redislua/redislua"

var importable = []string{
	"context", "database/sql", "errors", "fmt", "log", "log/slog", "strconv", "strings", "time",
	"github.com/redis/go-redis/v9", "github.com/redis/rueidis", "go.opentelemetry.io/otel",
	module, module + "/bloomlua", module + "/event", module + "/getorlock", module + "/lock", module + "/otelhook",
	module + "/driver/goredisdriver", module + "/driver/rueidisdriver",
}

// goFile completes code with the imports that it uses.
func goFile(pkg, code string) []byte {
	file := "package " + pkg + "\n"
	uncommented := regexp.MustCompile(`(?m)(^|\s)// .*$`).ReplaceAllString(code, "")
	for _, imported := range importable {
		name := strings.TrimPrefix(path.Base(strings.TrimSuffix(imported, "/v9")), "go-")
		if regexp.MustCompile(`[^\w."]` + name + `\.[A-Z]`).MatchString(uncommented) {
			file += fmt.Sprintf("import %q\n", imported)
		}
	}
	return []byte(file + code)
}

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, out, &stderr)
	}
	return string(out)
}

func write(t *testing.T, file string, data []byte) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, data, 0o644)); err != nil {
		t.Fatal(err)
	}
}

func TestEveryGoBlockInTheDocsCompiles(t *testing.T) {
	t.Parallel()
	// An overlay makes the blocks a package of this module without touching the tree.
	dir, root := t.TempDir(), must(os.Getwd())
	overlay := map[string]string{}
	add := func(name, code string) {
		overlay[filepath.Join(root, "docblocks", name)] = filepath.Join(dir, name)
		write(t, filepath.Join(dir, name), goFile("docblocks", code))
	}
	add("preamble.go", preamble)
	for _, file := range markdownFiles() {
		for i, block := range codeBlocks(t, file, "go") {
			if _, body, whole := strings.Cut(block, "\nfunc main() {"); whole { // the install test takes it as it is
				block = "func _() {" + body
			} else if !strings.HasPrefix(block, "func ") && !strings.HasPrefix(block, "type ") {
				block = "func _() error {\n{\n" + block + "}\nreturn nil\n}\n"
			}
			add(fmt.Sprintf("%s-%d.go", strings.ReplaceAll(filepath.ToSlash(file), "/", "-"), i+1), block)
		}
	}
	if len(overlay) < 10 {
		t.Fatalf("found only %d blocks", len(overlay)-1)
	}
	write(t, filepath.Join(dir, "overlay.json"), must(json.Marshal(map[string]map[string]string{"Replace": overlay})))
	// Built as this test was, it needs nothing that is not in the build cache.
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	run(t, root, nil, "go", "build", fmt.Sprint("-race=", race), "-overlay", filepath.Join(dir, "overlay.json"), "./docblocks")
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`.*?`")
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	for _, file := range markdownFiles() {
		prose := code.ReplaceAllString(string(must(os.ReadFile(file))), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := filepath.Join(filepath.Dir(file), cmp.Or(match[1], filepath.Base(file)))
			_, err := os.Stat(target)
			text, _ := os.ReadFile(target)
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(match[2], "-", `\W+`) + `$`)
			if err != nil || match[2] != "" && !heading.Match(text) {
				t.Errorf("%s: %s leads nowhere", file, match[0])
			}
		}
	}
}

// Each line of the walk-through is a command and, after "#", a pattern for its output.
func TestTheRedisCLIWalkThroughIsTrue(t *testing.T) {
	d := must(testserver.Start(t.Context(), testserver.Spec{}))
	defer d.Stop()
	steps := 0
	for line := range strings.Lines(strings.Join(codeBlocks(t, "docs/scripts.md", "sh"), "")) {
		command, want, _ := strings.Cut(line, "#")
		words := strings.Fields(command)
		if len(words) == 0 {
			continue
		}
		for i := range words {
			words[i] = strings.Trim(words[i], "'")
		}
		var out string
		if comma := slices.Index(words, ","); words[1] == "--eval" {
			out = must(d.Nodes()[0].Eval(t.Context(), must(os.ReadFile(words[2])), words[3:comma], words[comma+1:]...))
		} else {
			out = must(d.Nodes()[0].CLI(t.Context(), words[1:]...))
		}
		want, _, _ = strings.Cut(want, ":")
		pattern := regexp.MustCompile(`<\w+>`).ReplaceAllString(strings.TrimSpace(want), "*")
		if got := strings.Join(strings.Fields(out), " "); !matches(pattern, got) {
			t.Fatalf("%sgave %q", line, got)
		}
		steps++
	}
	if steps < 10 {
		t.Fatalf("found only %d steps", steps)
	}
}
