#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every command and option in the help is also in a man page and in the completion, and all that
# the docs link to or name exists.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
# shellcheck source=selftests/cli/complete.sh
. "$(dirname "$0")/complete.sh"

# options COMMAND...: the long options that begin a line of its help.
options() {
	"$@" --help | sed -n -E 's/^ {2,6}(-., )?(--(\[no-\])?[a-z0-9-]+).*/\2/p' |
		sed -E 's/^--\[no-\](.*)/--\1\n--no-\1/'
}

# documents PAGE COMMAND...
documents() {
	local text option

	text=$(sed -E 's/\\-/-/g; s/\\f[BIRP]/ /g' "docs/man/$1.1")
	for option in $(options "${@:2}"); do
		[[ $text =~ $option([^a-z-]|$) ]] || { echo "$1.1 lacks $option" && return 1; }
	done
}

test_every_command_and_option_has_its_page() {
	local command

	has "$(options weir create)" --preset --partitions --no-compress
	for command in "${commands[@]}"; do
		holds docs/man/weir.1 "weir\\-$command (1)"
		documents "weir-$command" weir "$command"
	done
	documents weir-vm selftests/vm/run
}

test_every_command_and_option_completes() {
	local command option offered

	for command in "${commands[@]}"; do
		has " $(completions "${command:0:2}") " " $command "
		offered=" $(completions "$command" --) "
		for option in $(options weir "$command"); do
			has "$offered" " $option "
		done
	done
}

test_values_and_paths_complete() {
	same 'ipc log queue' "$(completions create t --preset '')"
	same log "$(completions create t --preset = l)"
	same '' "$(completions create t --size '')"
	same docs/man "$(completions verify --json docs/ma)"
	same README.md "$(completions produce -p 1 t READ)"
	same '' "$(completions produce -p 1 READ)"
}

# anchors PAGE: those that GitHub makes of its headings.
anchors() {
	sed -n -E '/^\x60{3}/,/^\x60{3}/d; /^#+ /{ s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p }' "$1"
}

test_every_link_resolves() {
	local page link file count=0 bad=0

	while IFS=: read -r page link; do
		file=$page count=$((count + 1))
		[[ $link == '#'* ]] || file=$(dirname "$page")/${link%%#*}
		[[ -e $file ]] && [[ $link != *'#'* ||
			$'\n'$(anchors "$file")$'\n' == *$'\n'"${link#*#}"$'\n'* ]] && continue
		echo "$page: the link $link leads nowhere" && bad=1
	done < <(grep -roP --include='*.md' '\]\(\K(?![a-z]+:)[^)]+' README.md docs)
	((count && !bad))
}

# A path may be a glob, and a word in capitals in it stands for any name.
test_every_source_path_exists() {
	local page path count=0 bad=0
	local tops='kmod|lib|include|tools|selftests|docs|debian|\.ci'

	while IFS=: read -r page path; do
		count=$((count + 1))
		compgen -G "$path" >/dev/null && continue
		echo "$page: there is no $path" && bad=1
	done < <(grep -roP --include='*.md' "(?<![\w/.-])($tops)/[\w./*@-]*(?<!\.)" README.md docs |
		sed -E ':a; s/(:.*\/)[A-Z]{3,}/\1*/; ta')
	((count && !bad))
}

test_the_versions_agree() {
	local version

	version=$(sed -n 's/^VERSION := //p' Makefile)
	same "weir $version" "$(weir --version)"
	has "$(head -n 1 debian/changelog)" "($version)"
	holds lib/python/pyproject.toml "version = \"$version\""
	holds kmod/main.c "MODULE_VERSION(\"$version\")"
}

cd "$(dirname "$0")/../.." || exit
PATH=$PWD/build/bin:$PATH
mapfile -t commands < <(weir --help | awk '/^  [a-z]/ { print $1 }')
((${#commands[@]})) || exit
run_tests </dev/null
