#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The kernel's own netlink client drives the module from weir.yaml alone.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

uapi=$(dirname "$0")/../../include/uapi

# Checking the spec is slow in a guest, so spec_host.sh does it.
client=(/usr/bin/python3 "$WEIR_YNL" --spec "$uapi/weir.yaml" --no-schema --output-json)

ynl() {
	"${client[@]}" "$@"
}

test_1_create_and_alter() {
	ynl --multi topic-new '{"name": "y", "size": 8388608, "flags": ["compress"], "mode": 384}' \
		--multi topic-set '{"name": "y", "partitions": 2, "when-full": "reject"}'
	has "$(weir describe y --json)" '"size":8388608' '"compress":true' '"mode":"0600"' \
		'"partitions":2' '"when_full":"reject"'
}

test_2_dumps() {
	weir produce y -p 1 <<<record
	has "$(ynl --dump topic-get)" '"name": "y"' '"flags": ["compress"]' '"records": 1'
	has "$(ynl --dump partition-get --json '{"topic": "y"}')" '"index": 1' '"end": 1' \
		'"epochs": [{'
	refused 1 "" ynl --dump topic-get --json '{"name": "y"}'
	has "$(<"$scratch/out")" "Invalid argument"
}

test_3_delete_then_a_refusal_with_its_reason() {
	refused 1 "" ynl --multi topic-del '{"name": "y"}' --multi topic-new '{"name": "y/z"}'
	has "$(<"$scratch/out")" "Invalid argument" "'msg': " name
	[[ ! -e /dev/weir/y ]]
}

# It listens only while it sleeps, so it is stopped there until the event has been sent.
test_4_event() {
	local listener

	"${client[@]}" --subscribe events --sleep 2 >"$scratch/heard" &
	listener=$!
	eventually holds "/proc/$listener/wchan" nanosleep
	kill -STOP $listener
	weir create announced --size 1M
	kill -CONT $listener
	wait $listener
	has "$(<"$scratch/heard")" '"type": "created"' '"topic": "announced"'
}

test_5_the_policy_is_that_of_the_spec() {
	local compare=(/usr/bin/python3 "$(dirname "$0")/../helpers/spec_policy.py")

	"${compare[@]}" "$uapi/weir.yaml"
	sed 's/max-len: 4095/max-len: 99/; s/max: 8$/max: 4/; s/lag-ms, discard/discard/' \
		"$uapi/weir.yaml" >"$scratch/wrong.yaml"
	refused 1 "" "${compare[@]}" "$scratch/wrong.yaml"
	has "$(<"$scratch/out")" "spec: store-attach.1 string max-len=99" \
		"module: topic-new.25.3 u32 max=8 min=1" "module: topic-set.28 u32"
}

run_tests </dev/null
