# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# What a store holds, in terms that do not change from one load to the next.

archives=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# unpack_stores FORMAT
unpack_stores() {
	rm -rf "${scratch:?}"/{stopped,crashed,expected}
	tar -C "$scratch" --zstd -xf "$archives/stores-$1.tar.zst"
}

# A host's own logs go on growing, so they are left out.
steady_topics() {
	local name

	for name in /dev/weir/*; do
		[[ $name == */syslog || $name == */svc.* ]] || echo "${name##*/}"
	done
}

# A replay appends its records anew, so they get another time.
records() {
	jq -s 'map(if .topic == "replayed" then del(.timestamp) else . end) |
		sort_by(.topic, .partition, .offset)'
}

consume_topics() {
	# shellcheck disable=SC2046
	weir consume $(steady_topics) --json
}

describe_topics() {
	local name

	for name in $(steady_topics); do
		weir describe "$name" --json
	done
}

# The settings, and where each partition starts and ends. A crash adds an epoch after these.
topics() {
	jq -s 'map(del(.bytes, .senders) |
		.partition_status |= map({partition, start, "end": .end, dropped, epochs}))'
}

offsets() {
	jq 'sort_by(.name) | map({name, uid, sharing, partitions})'
}

write_expected() {
	mkdir "$scratch/expected"
	consume_topics | records >"$scratch/expected/records.json"
	describe_topics | topics >"$scratch/expected/topics.json"
	weir groups --json | offsets >"$scratch/expected/offsets.json"
}

# agrees KIND: standard input has all that the release said. It may have further fields, and a
# declared group that had no offset now has the oldest.
agrees() {
	local changes

	"$1" >"$scratch/$1.json"
	changes=$(jq -nr --slurpfile old "$scratch/expected/$1.json" --slurpfile new "$scratch/$1.json" '
		$old[0] as $old | $new[0] as $new |
		if ($old | length) == 0 or ($old | length) != ($new | length) then
			"\($old | length) entries became \($new | length)"
		else
			($old | paths(type != "object" and type != "array")) as $at |
			select(($old | getpath($at)) != ($new | getpath($at))) |
			select([$at[-1], ($old, $new | getpath($at))] != ["offset", null, 0]) |
			"\($at): \($old | getpath($at)) became \($new | getpath($at))"
		end')
	same '' "$changes"
}

is_whole() {
	consume_topics | agrees records && describe_topics | agrees topics &&
		weir groups --json | agrees offsets
}

# A named producer, a transaction's group and a queue resume where release 1's features left them.
goes_on() {
	seq 4 | weir produce named --name counter
	same $'1\n2\n3\n4' "$(weir consume named)"
	exactly_once named replayed
	same $'1\n2\n3\n4' "$(weir consume replayed)"
	# shellcheck disable=SC2016
	has "$(weir work queued -g workers -- sh -c 'echo "$WEIR_OFFSET:$WEIR_DELIVERIES"')" 1:2
}
