#!/bin/sh
# Drives kcat, as the suite's package comment describes. kcat cannot create a topic.
set -eu
command=$1 brokers=$2 topic=$3

settings=$(mktemp)
if [ -n "${HIGHWATER_TLS_CA-}" ]; then
	echo "security.protocol=${HIGHWATER_SASL_MECHANISM:+sasl_}ssl"
	echo "ssl.ca.location=$HIGHWATER_TLS_CA"
fi >"$settings"
if [ -n "${HIGHWATER_TLS_CERT-}" ]; then
	echo "ssl.certificate.location=$HIGHWATER_TLS_CERT"
	echo "ssl.key.location=$HIGHWATER_TLS_KEY"
fi >>"$settings"
if [ -n "${HIGHWATER_SASL_MECHANISM-}" ]; then
	echo "sasl.mechanism=$HIGHWATER_SASL_MECHANISM"
	echo "sasl.username=$HIGHWATER_SASL_USER"
	echo "sasl.password=$HIGHWATER_SASL_PASSWORD"
fi >>"$settings"
# kcat reads them from a descriptor, since no trap runs after exec.
exec 3<"$settings"
rm "$settings"
export KCAT_CONFIG=/dev/fd/3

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
