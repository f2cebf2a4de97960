#!/bin/sh
# Makes sure that a program is on PATH: installs its Debian packages where that
# takes no password, and otherwise says what to install.
#
# Usage: need.sh PROGRAM PACKAGE...
set -eu
program=$1
shift

have() { command -v "$1" >/dev/null; }
as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

if have "$program"; then
	exit 0
fi
if have apt-get && as_root true 2>/dev/null; then
	echo "installing $* for $program" >&2
	# An unrelated repository that is down must not stop the installation.
	as_root apt-get -qq update || true
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "$@" >&2 || true
fi
if ! have "$program"; then
	echo "install $program (on Debian: apt-get install $*)" >&2
	exit 1
fi
