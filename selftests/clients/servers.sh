# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# One Kafka broker, or weir in a guest, on a port of the host's 127.0.0.1.
#
# The caller has sourced vm/common.sh, and has built the tools and the module. Each function
# returns once the server answers. Its logs and data go in DIRECTORY. Call stop_servers at exit.

# shellcheck source=selftests/kafka/cluster.sh
. "$top/selftests/kafka/cluster.sh"

server_pids=()

# only_loopback COMMAND...: run it in a network namespace that has nothing else.
only_loopback() {
	local user=()

	((EUID == 0)) || user=(--map-root-user)
	# shellcheck disable=SC2016
	unshare "${user[@]}" --net sh -ec 'busybox ip link set lo up; exec "$@"' sh "$@"
}

# await_server PORT LOG: for the server that was started last.
await_server() {
	local deadline=$((SECONDS + 300))

	server_pids+=("$!")
	disown
	until is_listening "$1" && kcat -L -m 2 -b "127.0.0.1:$1" 2>/dev/null | grep 'broker 1 at'; do
		kill -0 "${server_pids[-1]}" 2>/dev/null || die "the server has died: $(tail "$2")"
		((SECONDS < deadline)) || die "the server does not answer: see $2"
		sleep 0.2
	done >/dev/null
}

# kafka_settings PORT DIRECTORY: Kafka's defaults, but for what one broker must change.
kafka_settings() {
	cat <<-END
		node.id=1
		process.roles=broker,controller
		log.dirs=$2/data
		controller.quorum.voters=1@127.0.0.1:$(($1 + 1))
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://127.0.0.1:$1,CONTROLLER://127.0.0.1:$(($1 + 1))
		offsets.topic.replication.factor=1
		transaction.state.log.replication.factor=1
		transaction.state.log.min.isr=1
		share.coordinator.state.topic.replication.factor=1
		share.coordinator.state.topic.min.isr=1
	END
}

# start_kafka PORT DIRECTORY [SETTING=VALUE...]: its controller takes the next port. The first call
# downloads Kafka, so call fetch_kafka before only_loopback.
start_kafka() {
	local settings=$2/kafka.properties log=$2/kafka.log

	! is_listening "$1" || die "port $1 is in use"
	fetch_kafka
	rm -rf "$2/data"
	mkdir -p "$2"
	{ kafka_settings "$1" "$2" && printf '%s\n' "${@:3}"; } >"$settings"
	kafka_tool kafka.tools.StorageTool format -c "$settings" -t "A$(openssl rand -hex 10)A" \
		>"$log" 2>&1 || die "cannot format Kafka's storage: see $log"
	(ulimit -n hard && exec setpriv --pdeathsig KILL "${jvm[@]}" -Xmx1g -cp "$jars/*" \
		kafka.Kafka "$settings") </dev/null >>"$log" 2>&1 &
	await_server "$1" "$log"
}

# start_guest PORT DIRECTORY COMMAND...: COMMAND serves on that port of the guest's 127.0.0.1.
# It reads the file $server_input, if that is set.
start_guest() {
	! is_listening "$1" || die "port $1 is in use"
	mkdir -p "$2"
	setpriv --pdeathsig TERM "$vm/run" --no-build --timeout 0 --memory 4G --disk-size 64G \
		--publish "$1" --pidfile "$2/qemu.pid" -- "${@:3}" <"${server_input:-/dev/null}" \
		>"$2/weir.log" 2>&1 &
	await_server "$1" "$2/weir.log"
}

stop_servers() {
	local pid

	for pid in "${server_pids[@]}"; do
		if [[ $(<"/proc/$pid/comm") == java ]]; then kill -KILL "$pid"; else kill "$pid"; fi
		while kill -0 "$pid"; do sleep 0.05; done
	done 2>/dev/null
	server_pids=()
}
