# The first thing the supervising shell reads: a scratch directory, and the
# promise to end its children and remove that directory when it exits.

# Only the end of its input ends it. Ctrl-C reaches the whole process group, and
# a shell that acted on it could do so in the middle of finish.
trap '' HUP INT PIPE QUIT TERM

scratch=$(mktemp -d "${TMPDIR:-/tmp}/redislua.XXXXXX") && cd "$scratch" || exit

# Prints to a file, since a subshell has no jobs. The first call forgets those
# that have ended, whose ids may belong to strangers by now.
list_children() {
	jobs >/dev/null
	jobs -p >children
}

# signal NAME PID fails unless PID is a living child.
signal() {
	list_children
	while read -r child; do
		if [ "$child" = "$2" ]; then
			kill -s "$1" "$2"
			return
		fi
	done <children
	return 1
}

finish() {
	list_children
	while read -r child; do kill -s KILL "$child"; done <children
	wait
	rm -rf "$scratch"
}

trap finish EXIT
