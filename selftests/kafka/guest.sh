#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest.sh WORK BROKERS: the guest's side of "make test-kafka". Each line of input is a number and
# a call of one of these functions, and is answered with "done NUMBER STATUS".
# shellcheck disable=SC2317
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

readonly work=$1 brokers=$2
readonly common=(-b "$brokers" -X reconnect.backoff.max.ms=1000 --timeout 5m)

create_topics() {
	weir create plain -p 3 --size 32M --follower mirror --max-lag 5m &&
		weir create exact -p 3 --size 32M --follower mirror --max-lag 5m
}

start_mirrors() {
	weir mirror push plain -f "${common[@]}" &
	mirrors=($!)
	weir mirror push exact -f --exactly-once "${common[@]}" &
	mirrors+=($!)
}

kill_mirrors() {
	kill -KILL "${mirrors[@]}" && start_mirrors
}

start_load() {
	replicated-load plain "$1" &
	loads=($!)
	replicated-load exact "$1" &
	loads+=($!)
}

stop_all() {
	kill -TERM "${mirrors[@]}" "${loads[@]}" && wait "${mirrors[0]}" && wait "${mirrors[1]}"
}

set_link() {
	ip link set eth0 "$1"
}

cannot_reach() {
	! timeout 3 bash -c ": <>/dev/tcp/$1/$2"
}

push_securely() {
	local round

	weir create secret --size 4M && seq 100 >/dev/weir/secret || return
	# Each time, the mirror exits while other threads may be in a handshake.
	for ((round = 0; round < 6; round++)); do
		refused 1 'cannot log in' weir mirror push secret -F "$work/secure.conf" \
			-X sasl.password=wrong || return
	done
	weir mirror push secret -F "$work/secure.conf" --timeout 5m
}

# The small ones make batches that are too large as well. The client refuses the largest itself,
# perhaps before the broker has answered for the other.
push_poison() {
	local topic=poison.$1 flags=(-X message.max.bytes=1000000)

	[[ $1 == plain ]] || flags+=(--exactly-once)
	weir create "$topic" --size 64M --max-record 4M && weir create "dead.$1" --size 64M \
		--max-record 4M || return
	{
		seq 1 1000 && printf '%500000s\n' large && seq 1001 1010 &&
			printf '%2097152s\n' larger && seq 1011 1020
	} | weir produce "$topic" || return
	refused 0 'pushed 1020, skipped 0, set aside 2' \
		weir mirror push "$topic" --dead-letter "dead.$1" "${flags[@]}" "${common[@]}" &&
		same $'500000\n2097152' "$(weir consume "dead.$1" --format '%S\n' | sort -n)"
}

# Kafka's topic "limits" is compacted, so it also refuses a record with no key.
push_to_limits() {
	weir create limits --size 64M --max-record 4M --follower mirror --max-lag 10m || return
	weir mirror push limits -f "${common[@]}" &
	printf 'k:%1010000s\n' fits | weir produce limits -K : --acks replicated &&
		printf 'k:%1100000s\n' not | refused 1 'too few followers' \
			weir produce limits -K : --acks replicated &&
		refused 1 'too few followers' weir produce limits --acks replicated <<<keyless &&
		weir produce limits --json --acks replicated \
			<<<'{"key": "later", "value": "ahead", "event_time": "2200-01-01T00:00:00Z"}' &&
		kill -TERM $! && ! wait $!
}

# Kafka's topic "strict" takes no timestamp but that of the very millisecond.
push_to_strict() {
	weir create strict --size 4M && seq 100 >/dev/weir/strict &&
		refused 0 'pushed 100, skipped 0, set aside 0' weir mirror push strict "${common[@]}"
}

start_pushing_to_fewer() {
	weir create fewer -p 3 --size 4M --follower mirror --max-lag 10m || return
	weir mirror push fewer -f "${common[@]}" &
	mirrors=($!)
	weir produce fewer -p 2 --acks replicated <<<before && weir create again --size 4M
}

finish_pushing_to_fewer() {
	weir produce fewer -p 2 --acks replicated <<<after && kill -TERM "${mirrors[0]}" &&
		wait "${mirrors[0]}"
}

# pull_again STATUS COUNT [OPTION...]
pull_again() {
	refused "$1" "pulled $2, skipped 0, refused 0, lost 0" \
		weir mirror pull again "${common[@]}" "${@:3}"
}

restore() {
	create_topics && weir mirror pull plain exact "${common[@]}" &&
		weir consume plain exact --format 'restored %t %p %s\n' &&
		refused 0 'pushed 0,' weir mirror push plain exact "${common[@]}"
}

while read -ra call; do
	"${call[@]:1}" </dev/null
	echo "done ${call[0]} $?"
done
