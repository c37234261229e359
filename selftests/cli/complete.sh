# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck source=tools/dist/completion.bash
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/dist/completion.bash"

# completions WORD...: what Tab offers after "weir WORD...", sorted, on one line.
completions() {
	local COMP_WORDS=(weir "$@") COMP_CWORD=$#

	_weir weir "${!#}" || return
	printf '%s\n' "${COMPREPLY[@]}" | sort -u | paste -s -d ' '
}
