# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# What a store holds, in terms that do not change from one load to the next.

archive=$(realpath "$(dirname "${BASH_SOURCE[0]}")")/stores-1.tar.zst

unpack_stores() {
	rm -rf "${scratch:?}"/{stopped,crashed,expected}
	tar -C "$scratch" --zstd -xf "$archive"
}

# A replay appends its records anew, so they get another time.
records() {
	jq -s 'map(if .topic == "replayed" then del(.timestamp) else . end) |
		sort_by(.topic, .partition, .offset)'
}

describe_topics() {
	local name

	for name in /dev/weir/*; do
		weir describe "${name##*/}" --json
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

# agrees KIND: standard input has all that version 1 said. It may have further fields, and a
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
