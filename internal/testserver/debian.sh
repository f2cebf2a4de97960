# Unpacks a server's Debian packages, and all they depend on, into a directory
# that serves both as an image's root file system and in place. It needs no root
# and leaves the machine's own package lists alone.
#
# Usage: sh debian.sh SUITE PRODUCT DIRECTORY
set -eu
suite=$1 product=$2 root=$3

work=$(mktemp -d "$root.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

# Other vendors' repositories borrow Debian's release names, but not "-updates".
. /etc/os-release
mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
	awk -v releases="^(${VERSION_CODENAME:-}|stable|oldstable|testing|unstable|sid)" '
		$2 == "main" && $1 ~ releases "-updates$" && !best { best = $3 }
		$2 == "main" && $1 ~ releases "$" && !other { other = $3 }
		END { print best ? best : other }')
if [ -z "$mirror" ]; then
	echo "apt is configured with no Debian mirror" >&2
	exit 1
fi

mkdir -p state/lists/partial cache/archives/partial empty root
: >state/status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
private_apt() {
	apt-get -qq -y \
		-o Dir::State="$work/state" -o Dir::State::status="$work/state/status" -o Dir::Cache="$work/cache" \
		-o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/empty" \
		-o APT::Default-Release= -o Acquire::Languages=none -o Acquire::Retries=3 "$@"
}
private_apt update --error-on=any
private_apt install --download-only --no-install-recommends "$product-tools" busybox
(cd cache/archives && private_apt download "$product-server")
for package in cache/archives/*.deb; do
	dpkg -x "$package" root
done

cd root
rm -rf usr/share
mkdir -p tmp wrappers
for dir in bin lib lib64; do
	if [ ! -e "$dir" ] && [ -e "usr/$dir" ]; then ln -s "usr/$dir" "$dir"; fi
done
for applet in sh cat mkdir mktemp rm tail; do
	ln -sf busybox "bin/$applet"
done

# In place, the programs run under their own release's loader and libraries.
loader=$(find . -type f -name 'ld*.so*' -path '*-linux-*' | head -n 1)
libraries=$(basename "$(dirname "$loader")")
for program in "$product-server" "$product-cli"; do
	cat >"wrappers/$program" <<-END
		#!/bin/sh
		root=\${0%/wrappers/*}
		exec "\$root/$loader" --library-path "\$root/lib/$libraries:\$root/usr/lib/$libraries" "\$root/usr/bin/$program" "\$@"
	END
	chmod +x "wrappers/$program"
done

mv "$work/root" "$root"
