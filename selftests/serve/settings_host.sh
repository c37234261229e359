#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Mistakes in the gateway's options and in its file. All are found before it would listen.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

# wrong_file MESSAGE TEXT: TEXT is for printf's %b.
wrong_file() {
	printf %b "$2" >"$scratch/f"
	refused 2 "$1" weir serve -F "$scratch/f"
}

test_options() {
	local address

	refused 2 'did you mean --listen?' weir serve --lisen 127.0.0.1:1
	refused 2 'unknown option -x' weir serve -x
	refused 2 '--allow needs a value' weir serve --allow
	refused 2 '--no-auto-create takes no value' weir serve --no-auto-create=1
	refused 2 "unexpected argument 'bob'" weir serve --allow root bob
	refused 2 "there is no user 'no-such'" weir serve --allow 'no-such'
	refused 2 'from 1 to 4096' weir serve --partitions 0
	refused 2 'the least is 64K' weir serve --topic-size 100
	refused 2 'only once' weir serve -F a -F b
	for address in 9092 :9092 127.0.0.1 ::1:9092 '[::1]' '[::1:9092' PLAINTEXT://localhost:9092; do
		refused 2 'takes a host and a port' weir serve --listen "$address"
	done
	refused 2 'the port of --listen' weir serve --listen 127.0.0.1:65536
	refused 2 'the port of --advertise' weir serve --advertise kafka:0
	refused 2 'clients can connect to' weir serve --advertise 0.0.0.0:9092
	refused 2 "neither a host's name" weir serve --advertise 'a"b:9092'
}

test_an_outside_address_needs_tls() {
	local address

	for address in 0.0.0.0:9092 '[::]:9092' 192.0.2.1:9092 '[::ffff:192.0.2.1]:9092'; do
		refused 1 'is not a loopback address, so its clients need TLS' \
			weir serve --listen localhost:9092 --listen "$address"
	done
}

test_the_file() {
	refused 2 'No such file' weir serve -F "$scratch/missing"
	wrong_file 'f:2: unknown key Alow=; did you mean Allow=?' '[Serve]\nAlow=root\n'
	wrong_file 'f:1: [Serve] has no key num.io.threads=' 'num.io.threads=8'
	wrong_file 'f:1: unknown section [Server]' '[Server]\nAllow=root\n'
	wrong_file 'f:2: Partitions= is already set on line 1' 'Partitions=1\npartitions=2\n'
	wrong_file 'f:1: Allow= needs a value' 'Allow=\n'
	wrong_file "f:1: AutoCreate= takes yes or no, not 'maybe'" 'auto_create=maybe\n'
	wrong_file 'a heading such as [Serve]' 'Allow root\n'
	wrong_file 'CR alone' '# users\rAllow=root\r'
	wrong_file 'UTF-16' '\xff\xfeA\x00'
	wrong_file 'cannot be root' 'AuthenticatorUser=root\n'
}

test_the_sections_of_logins() {
	local tls='[TLS]\nCertificate=/c\nKey=/k\n'

	wrong_file 'f:2: LoginTimeout= cannot be 0' '[TLS]\nLoginTimeout=0s\n'
	wrong_file 'f:2: [SASL] has Passwords=, not Users=' '[SASL]\nUsers=/u\n'
	wrong_file "f:2: a SASL user's name is" '[SASL-Users]\nzo\xc3\xab=nobody\n'
	wrong_file 'needs both Certificate= and Key=' '[TLS]\nKey=/k\n'
	wrong_file 'Passwords= needs TLS' '[SASL]\nPasswords=/p\n'
	wrong_file 'ClientCA= needs TLS' '[TLS]\nClientCA=/ca\n'
	wrong_file 'needs a file for their passwords' "${tls}[SASL-Users]\nalice=nobody\n"
	wrong_file 'needs their issuer' "${tls}[Certificate-Users]\nalice=nobody\n"
	wrong_file 'no client of TLS could log in' "$tls"
}

test_every_mistake_in_a_file_with_a_bom_and_crlf_is_named_and_nothing_else() {
	wrong_file f:3: '\xef\xbb\xbf[Serve]\r\nAutoCreate=No\r\nTopicSize=big\r\n[TLS]\r\nKye=/k\r\n'
	same $'3\n5' "$(cut -d : -f 3 "$scratch/err")"
}

PATH=$(realpath "$(dirname "$0")/../../build/bin"):$PATH
run_tests </dev/null
