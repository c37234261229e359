#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# How weir apply reads its files, which needs no module.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

PATH=$(realpath "${WEIR_BUILD:-$(dirname "$0")/../../build}")/bin:$PATH
cd "$scratch" || exit

# understood FILTER: parse the file on standard input, and put the result through this jq filter.
understood() {
	weir apply --check --json /dev/stdin | jq -c "$1"
}

test_the_form_makes_no_difference() {
	local plain

	plain=$(understood . <<-EOF
		[Topic svc.web]
		Preset=log
		Size=64M
		MaxRecord=4K
		Retain=1h30m
		Rate=100/s
		RateBy=uid
		Compress=no
		Allow=user:7:r group:8:rw
		[Group ship]
		Topics=svc.web
		Start=latest
		Hold=yes
	EOF
	)
	has "$plain" '"Size":"64M"' '"MaxRecord":"4K"' '"Retain":"90m"' '"Rate":"100/s"' '"Drop":"yes"' \
		'"RateBy":"uid"' '"Compress":"no"' '"HoldFor":"root:ship"' '"start":"latest"'
	printf '%s\r\n' $'\xef\xbb\xbf[ TOPIC \t svc.web ]  # web' '  preset = Log' $'\tSIZE\t= 64 m ; all' \
		'max-record="4k"' '' "# $(printf %5000s '') Size=1M" 'retain = 1H 30m' 'RATE=100 / S' \
		'rate_by=UID' 'Compress = Off' 'Allow=user:9:w' 'Allow=' 'allow=Group:8:RW,' \
		'   ALLOW = user:7:r' '[group ship]' 'topics = svc.web' 'START=Latest' >odd.conf
	printf 'hold=True' >>odd.conf
	same "$plain" "$(understood . <odd.conf)"
}

test_a_capital_m_is_a_month() {
	same "$(understood . <<<$'[Topic a]\nRetain=1month')" "$(understood . <<<$'[Topic a]\nRetain=1M')"
}

test_line_ends_of_cr_alone_are_named() {
	printf '# topics\r[Topic web]\rSize=1M\r' >mac.conf
	refused 1 "mac.conf:1: a line ends in CR alone" weir apply --check mac.conf
}

test_long_names_and_empty_sections() {
	local name

	name=$(printf %248s '' | tr ' ' x)
	same "[\"${name}a\",\"${name}b\"]" \
		"$(printf '[Topic %s]\n' "${name}a" "${name}b" | understood '.topics | keys')"
	printf '[Topic %s]\n' "${name}ab" >long.conf
	refused 1 "long.conf:1: [Topic NAME] needs one name" weir apply --check long.conf
}

test_every_mistake_is_named() {
	cat >bad.conf <<-'EOF'
		Size=1M
		[Topic a]
		Retian=1d
		Retain=7
		just words
		Drop=maybe
		Mode=0600
		mode=0640
		Allow=user:absent:r
		Allow=user:7:r \
		[Topci b]
		Size=1M
		[Topic c
		[Topic d]
		Preset=ipc
		Rate=5/s
		[Group g]
		Topics=soudn
		Hold=yes
		[Group h]
		[Topic sound]
		[Topic sound]
	EOF
	refused 1 "" weir apply --check --json bad.conf
	has "$(<err)" "bad.conf:1: Size= comes before" "bad.conf:3: unknown key Retian=; did you mean Retain=?" \
		"bad.conf:4: Retain= takes a duration" "bad.conf:5: expected Key=value" \
		"bad.conf:6: Drop= takes yes or no" "bad.conf:8: mode= is already set on line 7" \
		"bad.conf:9: Allow=: there is no user 'absent'" "bad.conf:10: a line cannot be continued" \
		"bad.conf:11: unknown section 'Topci'; did you mean [Topic" "bad.conf:13: the heading lacks" \
		"bad.conf:14: topic 'd': the kernel cannot limit" \
		"bad.conf:18: Hold=yes needs a section [Topic soudn] in these files; did you mean 'sound'?" \
		"bad.conf:20: group 'h' needs Topics=" "bad.conf:22: topic 'sound' is already set out at bad.conf:21"
	same '[14,["sound"],[]]' "$(jq -c '[(.mistakes | length), (.topics | keys), .groups]' out)"
}

test_files_that_are_not_text() {
	refused 1 "absent.conf: No such file" weir apply absent.conf
	refused 1 "over 4 MiB" weir apply --check /dev/zero
	echo '[Topic a]' | iconv -t UTF-16 >wide.conf
	refused 1 "save it as UTF-8" weir apply --check wide.conf
	printf '[Topic a]\nOwner=%5000s\n\e[2J\xff=1\n' x >long.conf
	refused 1 "long.conf:2: the line is over" weir apply --check --json long.conf
	has "$(<err)" 'long.conf:3: a topic has no key \x1b[2J\xff='
	same 2 "$(jq '.mistakes | length' out)"
}

test_directories() {
	mkdir conf.d
	refused 0 "no file whose name ends in .conf" weir apply conf.d
	echo '[Topic late]' >conf.d/20.conf
	echo '[Topic early]' >conf.d/10.conf
	echo junk | tee conf.d/10.conf.dpkg-old >conf.d/.hidden.conf
	same '["early","late"]' "$(weir apply --check --json conf.d | jq -c '.topics | keys_unsorted')"
}

test_options_are_refused_by_name() {
	refused 2 "--rate takes none, or records a second" weir create t --rate 5
	refused 2 "not '0/s'" weir create t --rate 0/s
	refused 2 "not '100000001/s'" weir create t --rate 100000001/s
	refused 2 "--rate-by takes cgroup or uid" weir create t --rate-by pid
	refused 2 "not 'user:r'" weir create t --allow user:r
	refused 2 "not 'other:7:r'" weir create t --allow other:7:r
	refused 2 "not 'user:7:x'" weir create t --allow user:7:x
	refused 2 "no group ''" weir create t --allow group::r
	refused 2 "16 users and groups at most" weir create t --allow=user:{1..17}:r
}

run_tests </dev/null
