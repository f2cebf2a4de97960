// Command luagen copies shared helpers into the scripts in lua/, so that each
// is written once and yet every script runs as it stands.
//
// A script marks the place with "-- shared: <file>" and "-- end of shared". It
// gets those top-level locals of shared/clock.lua and shared/<file>.lua that
// the code up to its next mark uses, directly or through one another.
package main

import (
	"embed"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed shared/*.lua
var shared embed.FS

//go:embed shared/clock.lua
var clock string

var (
	region   = regexp.MustCompile(`(?ms)^-- shared: (\w+)[^\n]*\n.*?^-- end of shared\n`)
	local    = regexp.MustCompile(`(?ms)(?:^\n)?(?:^--[^\n]*\n)*^local (?:function (\w+).*?^end|(\w+) =[^\n]*)\n`)
	comments = regexp.MustCompile(`(?m)--.*$`)
)

func main() {
	paths, err := filepath.Glob("lua/*.lua")
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range paths {
		if err := rewrite(path); err != nil {
			log.Fatal(err)
		}
	}
}

func rewrite(path string) error {
	script, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	expanded, err := expand(string(script))
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(expanded), 0o644)
}

// expand returns the script with each marked region written anew.
func expand(script string) (string, error) {
	own := region.Split(script, -1)
	placed := map[string]bool{}
	var out strings.Builder
	out.WriteString(own[0])
	for i, mark := range region.FindAllStringSubmatch(script, -1) {
		file, err := shared.ReadFile("shared/" + mark[1] + ".lua")
		if err != nil {
			return "", err
		}
		out.WriteString("-- shared: " + mark[1] + " (placed by go generate; edit internal/luagen/shared)\n")
		out.WriteString(strings.TrimPrefix(helpers(clock+"\n"+string(file), own[i+1], placed), "\n"))
		out.WriteString("-- end of shared\n" + own[i+1])
	}
	return out.String(), nil
}

// helpers picks from source what code needs. A helper only uses earlier ones,
// so one pass from the end finds them all.
func helpers(source, code string, placed map[string]bool) string {
	picked := ""
	all := local.FindAllStringSubmatch(source, -1)
	for i := len(all) - 1; i >= 0; i-- {
		name := all[i][1] + all[i][2]
		use := regexp.MustCompile(`(^|[^.\w']|\.\.)` + name + `\b`)
		if !placed[name] && use.MatchString(comments.ReplaceAllString(picked+code, "")) {
			placed[name] = true
			picked = all[i][0] + picked
		}
	}
	return picked
}
