#!/bin/sh
# Drives kcat, as the suite's package comment describes. kcat cannot create a topic.
set -eu
command=$1 brokers=$2 topic=$3

case $command in
produce)
	# kcat names no record as it is acknowledged, but exits with 0 only if all were.
	# Its default is acks=all.
	sent=$(mktemp)
	trap 'rm -f "$sent"' EXIT
	tee "$sent" | kcat -b "$brokers" -P -t "$topic" -K : -z "$4"
	cat "$sent"
	;;
consume)
	exec kcat -b "$brokers" -G "$4" -X auto.offset.reset=earliest -u -K : "$topic"
	;;
*)
	echo "kcat cannot $command" >&2
	exit 2
	;;
esac
