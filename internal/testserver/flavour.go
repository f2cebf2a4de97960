package testserver

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

const (
	flavourEnv     = "REDISLUA_SERVER"
	defaultFlavour = "redis7.0"
)

// flavour is one server product and version, and where to get it.
type flavour struct {
	name    string
	product string // the prefix of its programs and of its Debian packages
	version string // how the version it reports begins
	image   string // its official image
	suite   string // the Debian release that ships it
}

var flavours = map[string]flavour{
	"redis7.0": {product: "redis", version: "7.0.", image: "redis:7.0", suite: "bookworm"},
	"redis8":   {product: "redis", version: "8.", image: "redis:8", suite: "trixie"},
	"valkey8":  {product: "valkey", version: "8.", image: "valkey/valkey:8", suite: "trixie"},
}

func chosenFlavour() (flavour, error) {
	name := cmp.Or(os.Getenv(flavourEnv), defaultFlavour)
	f, ok := flavours[name]
	if !ok {
		return flavour{}, fmt.Errorf("%s=%q: want one of %v", flavourEnv, name, slices.Sorted(maps.Keys(flavours)))
	}
	f.name = name
	return f, nil
}

func (f flavour) server() string { return f.product + "-server" }
func (f flavour) cli() string    { return f.product + "-cli" }

// versionIn picks the number out of what a server prints for --version.
func versionIn(banner string) string {
	_, rest, _ := strings.Cut(banner, " v=")
	version, _, _ := strings.Cut(rest, " ")
	return version
}
