# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Three KRaft brokers on the host's loopback. The caller sets work, and calls stop_cluster.

readonly base_port=${WEIR_KAFKA_PORT:-29100} guest_address=10.0.2.100
readonly -A port_offsets=([CONTROLLER]=0 [HOST]=10 [GUEST]=20 [SECURE]=30 [OTHER]=40)
readonly jvm=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xmx320m
	-Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)
broker_pids=()

# port LISTENER NODE
port() {
	echo $((base_port + port_offsets[$1] + $2))
}

# brokers ADDRESS LISTENER
brokers() {
	echo "$1:$(port "$2" 1),$1:$(port "$2" 2),$1:$(port "$2" 3)"
}

is_listening() {
	grep -qsE ":$(printf %04X "$1") 0+:0000 0A" /proc/net/tcp /proc/net/tcp6
}

# fetch_jars POM: sets "jars" to the directory that has its dependencies.
fetch_jars() {
	local pom=$1

	jars=$cache/kafka-$(cksum <"$pom" | cut -d ' ' -f 1)
	[[ ! -d $jars ]] || return 0
	say "fetching Apache Kafka into $jars"
	mvn -B -q -f "$pom" org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
		-DoutputDirectory="$jars.part" >&2
	mv "$jars.part" "$jars"
}

fetch_kafka() {
	fetch_jars "$top/selftests/kafka/pom.xml"
}

kafka_tool() {
	"${jvm[@]}" -cp "$jars/*" "$@"
}

make_secrets() {
	password=$(openssl rand -hex 12)
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
		-subj /CN=broker -addext "subjectAltName=IP:$guest_address" \
		-keyout "$work/key.pem" -out "$work/ca.pem" 2>/dev/null
	cat "$work"/{key,ca}.pem >"$work/broker.pem"
}

# The broker's limit on a batch is below librdkafka's, so that it is the broker which refuses.
broker_settings() {
	local name listeners='' voters='' node

	for name in CONTROLLER HOST GUEST SECURE; do
		listeners+=,$name://127.0.0.1:$(port $name "$1")
	done
	for node in 1 2 3; do
		voters+=,$node@127.0.0.1:$(port CONTROLLER $node)
	done
	cat <<-END
		node.id=$1
		process.roles=broker,controller
		log.dirs=$work/data$1
		controller.quorum.voters=${voters#,}
		controller.quorum.fetch.timeout.ms=6000
		controller.quorum.election.timeout.ms=3000
		controller.listener.names=CONTROLLER
		inter.broker.listener.name=HOST
		listeners=${listeners#,}
		advertised.listeners=HOST://127.0.0.1:$(port HOST "$1"),\
		GUEST://$guest_address:$(port GUEST "$1"),SECURE://$guest_address:$(port SECURE "$1")
		listener.security.protocol.map=CONTROLLER:PLAINTEXT,HOST:PLAINTEXT,GUEST:PLAINTEXT,\
		SECURE:SASL_SSL
		ssl.keystore.type=PEM
		ssl.keystore.location=$work/broker.pem
		sasl.enabled.mechanisms=PLAIN
		listener.name.secure.plain.sasl.jaas.config=\
		org.apache.kafka.common.security.plain.PlainLoginModule required user_weir="$password";
		num.partitions=3
		default.replication.factor=3
		min.insync.replicas=2
		message.max.bytes=200000
		offsets.topic.num.partitions=1
		transaction.state.log.num.partitions=1
		log.cleaner.dedupe.buffer.size=4194304
		num.network.threads=1
		num.io.threads=2
	END
}

all_brokers_are_up() {
	kill -0 "${broker_pids[@]}" || die "a broker has died: see $work/broker*.log"
	is_listening "$(port HOST 1)" &&
		[[ $(kcat -L -b "127.0.0.1:$(port HOST 1)" 2>/dev/null) == *' 3 brokers'* ]]
}

start_cluster() {
	local name node

	for name in "${!port_offsets[@]}"; do
		for node in 1 2 3; do
			! is_listening "$(port "$name" $node)" ||
				die "port $(port "$name" $node) is in use; set WEIR_KAFKA_PORT"
		done
	done
	fetch_kafka
	make_secrets
	for node in 1 2 3; do
		broker_settings $node >"$work/broker$node.properties"
	done
	# Formatted once and copied, which saves starting Java twice.
	kafka_tool kafka.tools.StorageTool format -c "$work/broker1.properties" \
		-t "A$(openssl rand -hex 10)A" >"$work/format.log" 2>&1 ||
		die "cannot format Kafka's storage: see $work/format.log"
	for node in 2 3; do
		cp -r "$work/data1" "$work/data$node"
		sed -i "s/^node.id=.*/node.id=$node/; /^directory.id=/d" "$work/data$node/meta.properties"
	done
	for node in 1 2 3; do
		setpriv --pdeathsig KILL "${jvm[@]}" -cp "$jars/*" kafka.Kafka \
			"$work/broker$node.properties" </dev/null >"$work/broker$node.log" 2>&1 &
		broker_pids[node]=$!
		disown
	done
	eventually all_brokers_are_up
}

# kill_leader TOPIC: of its first partition.
kill_leader() {
	local node

	node=$(kcat -L -J -b "$(brokers 127.0.0.1 HOST)" -t "$1" |
		jq -e '.topics[0].partitions[] | select(.partition == 0) | .leader')
	kill -KILL "${broker_pids[node]}"
	unset 'broker_pids[node]'
}

stop_cluster() {
	((${#broker_pids[@]} == 0)) || kill -KILL "${broker_pids[@]}" 2>/dev/null || :
}
