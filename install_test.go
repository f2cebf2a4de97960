package redislua_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gomodule "golang.org/x/mod/module"
	modzip "golang.org/x/mod/zip"

	"github.com/redislua/redislua/internal/testserver"
)

// quickly leaves out optimisation and debugging information, which take most of a build's time.
const quickly = "-gcflags=all=-N -l -dwarf=false"

// fromTheReadme returns the README's first block in a language, with the changes that rueidis takes.
func fromTheReadme(t *testing.T, language, client string) string {
	block := codeBlocks(t, "README.md", language)[0]
	if client == "go-redis" {
		return block
	}
	return strings.NewReplacer("goredisdriver", "rueidisdriver", "go-redis/v9", "rueidis",
		`ctx, client := context.Background(), redis.NewClient(&redis.Options{Addr: "localhost:6379"})`,
		`ctx := context.Background()
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"localhost:6379"}})
		if err != nil { log.Fatal(err) }`).Replace(block)
}

// publish commits the working tree to a new repository, and offers the module
// from there in two ways. It returns the environment for each, by version.
func publish(t *testing.T) map[string][]string {
	repo, proxy := t.TempDir(), t.TempDir()
	if err := os.CopyFS(repo, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(filepath.Join(repo, ".git")); err != nil {
		t.Fatal(err)
	}
	isolated := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}
	for _, command := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@test.invalid commit -qm test", "tag v0.0.1"} {
		run(t, repo, isolated, append([]string{"git"}, strings.Fields(command)...)...)
	}

	var zip bytes.Buffer
	if err := modzip.CreateFromDir(&zip, gomodule.Version{Path: module, Version: "v0.0.2"}, repo); err != nil {
		t.Fatal(err)
	}
	versions := filepath.Join(proxy, module, "@v")
	write(t, filepath.Join(versions, "v0.0.2.zip"), zip.Bytes())
	write(t, filepath.Join(versions, "v0.0.2.mod"), must(os.ReadFile("go.mod")))
	write(t, filepath.Join(versions, "v0.0.2.info"), []byte(`{"Version":"v0.0.2"}`))

	// Dependencies come from this machine's module cache, to which the test's versions are not added.
	run(t, ".", nil, "go", "mod", "download")
	downloads := fileURL(filepath.Join(strings.TrimSpace(run(t, ".", nil, "go", "env", "GOMODCACHE")), "cache", "download"))
	return map[string][]string{
		"v0.0.1": append(isolated, "GOPROXY="+downloads, "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url."+fileURL(repo)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module),
		"v0.0.2": {"GOPROXY=" + fileURL(proxy) + "," + downloads},
	}
}

func fileURL(dir string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/") }

func TestANewUserCanInstallAndRunTheReadme(t *testing.T) {
	t.Parallel()
	server := must(testserver.Start(t.Context(), testserver.Spec{}))
	defer server.Stop()
	// With -trimpath, builds are cached although the directories are new.
	common := []string{"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOWORK=off", "CGO_ENABLED=0"}

	for version, source := range publish(t) {
		env := slices.Concat(source, common)
		for client, other := range map[string]string{"go-redis": "rueidis", "rueidis": "go-redis"} {
			dir, program := t.TempDir(), strings.ReplaceAll(fromTheReadme(t, "go", client), "localhost:6379", server.Addrs()[0])
			write(t, filepath.Join(dir, "main.go"), []byte(program))
			run(t, dir, env, "go", "mod", "init", "newcomer")
			install := strings.Fields(fromTheReadme(t, "sh", client))
			for i := 2; i < len(install); i++ {
				install[i] += "@" + version
			}
			run(t, dir, env, install...)
			run(t, dir, env, "go", "build", quickly, "-o", "newcomer.exe")
			if out := run(t, dir, []string{"GODEBUG=fips140=only"}, filepath.Join(dir, "newcomer.exe")); out != "kettle <nil>\n<nil>\n" {
				t.Errorf("%s on %s printed %q", version, client, out)
			}

			compiled := run(t, dir, env, "go", "list", "-deps")
			for _, unwanted := range []string{"github.com/redis/" + other, "github.com/testcontainers", "go.opentelemetry.io"} {
				if strings.Contains(compiled, unwanted) {
					t.Errorf("a program on %s compiles %s", client, unwanted)
				}
			}
		}
	}
}

func TestTheLibraryBuildsForOtherSystems(t *testing.T) {
	t.Parallel()
	for _, target := range [][]string{{"GOOS=windows", "GOARCH=386"}, {"GOOS=darwin", "GOARCH=arm64"}} {
		run(t, ".", append(target, "CGO_ENABLED=0"), "go", "build", "-trimpath", quickly, ".", "./lock", "./getorlock", "./bloomlua", "./driver/...")
	}
}
