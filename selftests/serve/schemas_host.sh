#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The gateway's table of messages, against the schemas in Kafka's own client.
set -euo pipefail
# shellcheck source=selftests/vm/common.sh
. "$(dirname "$0")/../vm/common.sh"

# The last release that still describes the versions which 4.0 dropped.
readonly release=3.9.1
jars=$cache/kafka-clients-$release

selftests/install-packages kafka
if [[ ! -d $jars ]]; then
	for artifact in org.apache.kafka:kafka-clients:$release org.slf4j:slf4j-api:1.7.36; do
		mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
			-Dartifact="$artifact" -DoutputDirectory="$jars.part" >&2
	done
	mv "$jars.part" "$jars"
fi
exec /usr/bin/python3 selftests/serve/schemas.py "$jars"
