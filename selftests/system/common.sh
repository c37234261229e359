# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the scripts in boots/, which run in the guest. Their tests run in the order of their names.
# shellcheck source=selftests/common/tap.sh
. /opt/test/tap.sh

# follow FILE HEADING: run the sh blocks of that section.
follow() {
	local commands

	commands=$(awk -v heading="## $2" '/^## / { here = $0 == heading } /^```$/ { inside = 0 }
		here && inside; /^```sh$/ { inside = 1 }' "$1")
	[[ $commands ]]
	bash -ex -o pipefail -c "$commands"
}

# guide HEADING [PAGE]: follow an installed guide, or the operator's.
guide() {
	follow "/usr/share/doc/weir/docs/guide/${2:-operating}.md" "$1"
}

booted_well() {
	systemctl is-system-running --wait || { systemctl --failed && journalctl -b -n 40 && false; }
}

# A restart of weir returns before its users are back.
is_settled() {
	[[ ! $(systemctl list-jobs --no-legend) ]]
}

# lines TOPIC UNIT: the values that UNIT sent.
lines() {
	weir consume "$1" --json | jq -r --arg unit "$2" 'select(.sender.unit == $unit).value'
}

# spoke TOPIC UNIT WORD COUNT: the talker's lines are all there, once and in order.
spoke() {
	[[ $(lines "$1" "$2" | grep -o "$3 [0-9]*$") == "$(seq -f "$3 %g" "$4")" ]]
}

# request WORD: 20 requests to nginx.
request() {
	local i server

	for i in {1..20}; do
		exec {server}<>/dev/tcp/127.0.0.1/80
		printf 'GET /?%s=%d HTTP/1.0\r\n\r\n' "$1" "$i" >&$server
		has "$(cat <&$server)" '200 OK'
		exec {server}<&-
	done
}

# served WORD: nginx logged each of them once. Its workers log after they answer, so in any order.
served() {
	[[ $(lines svc.nginx nginx.service | grep -o "$1=[0-9]*" | sort -V) == "$(seq -f "$1=%g" 20)" ]]
}

# traffic WORD: 20 lines for nginx's log file, and 20 for the journal.
traffic() {
	request "$1"
	seq -f "<3>$1 %g" 20 | systemd-cat -t traffic
}

# numbers WORD: which of traffic's lines the input has, in order.
numbers() {
	grep -o -E "(\?$1=|^$1 )[0-9]+" | sed 's/^?//' | sort -V
}

# accounts_for WORD...: each of traffic's lines is stored once, and was received at least once.
accounts_for() {
	local word stored received expected

	stored=$(weir logs journal web -o cat)
	received=$(jq -r .body /var/tmp/received) || return
	for word; do
		expected=$(printf '%s\n' "$word "{1..20} "$word="{1..20} | sort -V)
		[[ $(numbers "$word" <<<"$stored") == "$expected" &&
			$(numbers "$word" <<<"$received" | uniq) == "$expected" ]] || return
	done
}

# kcat_as USER ARGUMENT...
kcat_as() {
	setpriv --reuid "$1" --regid "$1" --init-groups timeout 300 kcat -b localhost "${@:2}"
}

epochs() {
	local topic

	for topic in syslog svc.nginx svc.billing; do
		weir describe $topic --json | jq -e '.partition_status[0].epoch' || return
	done
}
