# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# For the mirror's suites, after tap.sh: starts librdkafka's mock cluster.

export LC_ALL=C

bb() {
	/run/vm/busybox "$@"
}

mock() {
	local line answer

	for line; do
		echo "$line" >&"$to_mock"
		read -r answer <&"$from_mock"
		same ok "$answer"
	done
}

mirror() {
	weir-mirror -F "$scratch/settings" "$@"
}

# In the background, with its pid in $! and its messages in $scratch/mirror.
start_mirror() {
	weir-mirror -F "$scratch/settings" -f "$@" 2>"$scratch/mirror" &
}

# in_kafka TOPIC FORMAT
in_kafka() {
	kcat -C -b "$brokers" -t "$1" -e -q -Z -X fetch.wait.max.ms=10 -f "$2\n"
}

mkfifo "$scratch"/{to,from}
mock-kafka <"$scratch/to" >"$scratch/from" &
exec {to_mock}>"$scratch/to" {from_mock}<"$scratch/from"
read -r brokers <&"$from_mock"
printf '%s\n' "bootstrap.servers=$brokers" fetch.wait.max.ms=10 reconnect.backoff.max.ms=200 \
	>"$scratch/settings"
