#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Nothing but a change that asks for it lets in somebody who was kept out.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

# reload [PARAMETER...]
reload() {
	eventually rmmod weir
	insmod "$WEIR_KO" "$@"
}

# rights TOPIC UID [GID]: print r, w, both or -, as open() finds them.
rights() {
	# shellcheck disable=SC2016
	setpriv --reuid "$2" --regid "${3:-$2}" --clear-groups sh -c \
		'true <"$0" && may=r; true >"$0" && may=${may}w; echo "${may:--}"' \
		"/dev/weir/$1" 2>/dev/null
}

conf() {
	printf '%s\n' "$@" >t.conf
}

test_an_acl_that_is_too_long_gets_no_wider() {
	weir create long --size 1M --mode 0644
	setfacl -m "$(printf 'u:%d:rw,' {1001..1016})u:2000:-" /dev/weir/long
	weir create denied --size 1M --mode 0666
	setfacl -m "$(printf 'u:%d:-,' {1001..1016})u:2000:r,g:3000:w" /dev/weir/denied
	reload
	same "- rw r" "$(rights long 2000) $(rights long 1001) $(rights long 4000)"
	same "- r -" "$(rights denied 1016) $(rights denied 2000 0) $(rights denied 4000 3000)"
}

test_a_denial_goes_only_when_it_is_named() {
	weir create named --size 1M --mode 0666 --allow user:2000:none --allow group:3000:r
	weir alter named --preset log --allow user:2001:r
	same "- r" "$(rights named 2000) $(rights named 4000 3000)"
	weir alter named --no-allow
	same - "$(rights named 2000)"
	# shellcheck disable=SC2046
	refused 1 "stays until it is unset" weir alter named \
		$(printf -- '--allow user:%d:r ' {1001..1016})
	weir alter named --allow user:2000:unset --allow group:3000:w
	same "rw w" "$(rights named 2000) $(rights named 4000 3000)"
}

settings_differ() {
	! cmp -s "$1/topic.1" before
}

# saved DIRECTORY COMMAND...: the command leads to a write of that topic's settings.
saved() {
	cp "$1/topic.1" before
	"${@:2}"
	eventually settings_differ "$1"
}

test_what_chmod_chown_and_setfacl_did_survives_a_crash() {
	local directory events

	mkdir live
	reload dir="$scratch/live"
	weir create crashed --size 1M --mode 0666 --owner 2001
	directory=$(echo live/????????????????)
	saved "$directory" chmod 0644 /dev/weir/crashed
	saved "$directory" chown 2002 /dev/weir/crashed
	saved "$directory" setfacl -m u:2000:- /dev/weir/crashed
	# udev would set the mode in an event, so there is none, even if "udevadm trigger" asks.
	events=$(</sys/kernel/uevent_seqnum)
	echo add >/sys/class/weir/topic1/uevent
	weir alter crashed --size 2M
	same "$events" "$(</sys/kernel/uevent_seqnum)"
	# A copy of a store that is attached is what a crash leaves.
	cp -a live crashed
	reload dir="$scratch/crashed"
	same "- r rw" "$(rights crashed 2000) $(rights crashed 2001) $(rights crashed 2002)"
	reload
}

test_apply_widens_only_after_the_file_has_changed() {
	conf '[Topic applied]' Size=1M Mode=0664 Owner=7:8 'Allow=user:2001:rw user:2003:none'
	weir apply t.conf
	setfacl -m u:2000:-,u:2001:r,u:2002:rw,o::- /dev/weir/applied
	chgrp 9 /dev/weir/applied
	reload
	sed -i s/1M/2M/ t.conf
	has "$(weir apply t.conf 2>&1)" "Size 1M -> 2M" "keep topic applied" "Mode 0660 -> 0664"
	same "- r -" "$(rights applied 4000 8) $(rights applied 2001) $(rights applied 2002)"
	has "$(weir apply --json t.conf)" '"action":"keep"'

	conf '[Topic applied]' Size=2M Mode=0644 Owner=7:8 Allow=user:2001:rw
	weir apply t.conf
	same "- rw r" "$(rights applied 2000) $(rights applied 2001) $(rights applied 2003)"
	echo Storage=memory >>t.conf
	weir apply --recreate t.conf
	same - "$(rights applied 2000)"
	chmod 0600 /dev/weir/applied
	weir apply t.conf
	same - "$(rights applied 4000)"
}

test_the_major_number_comes_back() {
	weir create numbered --size 1M
	reload major=61
	mknod kept c "$(stat -c %Hr /dev/weir/numbered)" "$(stat -c %Lr /dev/weir/numbered)"
	reload dir=
	weir start
	echo through >kept
	same through "$(weir consume numbered)"
	reload major=62
	same 62 "$(stat -c %Hr /dev/weir/numbered)"
}

run_tests </dev/null
