#!/bin/sh
# Runs the pinned golangci-lint. If the machine has another version or none, it
# builds that one in the user's cache directory.
#
# Usage: golangci-lint.sh ARGUMENT...
set -eu
version=2.15.0
own=${XDG_CACHE_HOME:-$HOME/.cache}/redislua/bin

for linter in golangci-lint "$(go env GOPATH)/bin/golangci-lint" "$own/golangci-lint"; do
	if [ "$("$linter" version --short 2>/dev/null)" = "$version" ]; then
		exec "$linter" "$@"
	fi
done

echo "installing golangci-lint $version in $own" >&2
# Less garbage collection, no inlining and no debugging information shorten the build.
GOGC=400 GOFLAGS='' GOBIN=$own go install -gcflags='all=-l -dwarf=false' -ldflags='-s -w' \
	"github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
exec "$own/golangci-lint" "$@"
