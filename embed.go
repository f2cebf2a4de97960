package redislua

import (
	"embed"
	"io/fs"
)

//go:generate go run ./internal/luagen

//go:embed lua/*.lua
var embedded embed.FS

// Lua returns the built-in scripts, byte for byte as the server runs them.
func Lua() fs.FS {
	scripts, _ := fs.Sub(embedded, "lua") // fails only for an invalid path
	return scripts
}
