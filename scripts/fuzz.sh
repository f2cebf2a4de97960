#!/bin/sh
# Runs each fuzz test of the module in turn, since go test fuzzes only one.
#
# Usage: fuzz.sh DURATION
set -eu
duration=$1

for package in $(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...); do
	listing=$(go test -list '^Fuzz' "$package")
	for name in $(echo "$listing" | sed -n '/^Fuzz/p'); do
		echo "$package: $name"
		go test -run '^$' -fuzz "^$name\$" -fuzztime "$duration" "$package"
	done
done
