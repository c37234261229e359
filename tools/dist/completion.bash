# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completion for weir(1). Commands and options come from its own help, so they cannot go stale.

# _weir_offer WORD...: those that begin with the word being completed.
_weir_offer() {
	local word

	for word; do
		[[ $word != "$current"* ]] || COMPREPLY+=("$word")
	done
}

# Names are the first word of each line, and are never expanded.
_weir_offer_lines() {
	local name

	while read -r name _; do
		_weir_offer "$name"
	done
}

_weir_commands() {
	_weir_offer_lines < <("$program" --help 2>/dev/null | grep '^  [a-z]')
}

_weir_topics() {
	local node

	for node in /dev/weir/*; do
		[[ ! -c $node ]] || _weir_offer "${node##*/}"
	done
}

_weir_groups() {
	_weir_offer_lines < <("$program" groups 2>/dev/null | tail -n +2)
}

# _weir_logged FIELD: its values in the latest lines. A sender chooses them, so odd ones are left out.
_weir_logged() {
	local name

	while read -r _ name; do
		[[ ! $name =~ ^[[:alnum:]_][[:alnum:]_.:@-]*$ ]] || _weir_offer "$name"
	done < <("$program" logs -n 20000 --count-by "$1" 2>/dev/null)
}

# _weir_paths -f|-d
_weir_paths() {
	compopt -o filenames 2>/dev/null
	mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

# Fills takes_value, by each spelling of each option, from lines like "  -c, --count N   ...".
_weir_read_options() {
	local line value pattern='^ {2,6}((-.), )?--(\[no-\])?([a-z0-9-]+)( [^ a-z])?'

	while IFS= read -r line; do
		[[ $line =~ $pattern ]] || continue
		value=${BASH_REMATCH[5]}
		takes_value[--${BASH_REMATCH[4]}]=$value
		[[ ! ${BASH_REMATCH[2]} ]] || takes_value[${BASH_REMATCH[2]}]=$value
		[[ ! ${BASH_REMATCH[3]} ]] || takes_value[--no-${BASH_REMATCH[4]}]=''
	done < <("$program" "$command" --help 2>/dev/null)
}

# Its short options are journalctl's, and so differ from those of the other commands.
_weir_logs_value() {
	case $1 in
	-u | --unit) _weir_logged unit ;;
	-t | --identifier) _weir_logged application ;;
	-p | --priority) _weir_offer emerg alert crit err warning notice info debug ;;
	-o | --output) _weir_offer short cat json ;;
	-S | --since | -U | --until) _weir_offer today yesterday now ;;
	--count-by) _weir_offer unit application severity topic uid comm path ;;
	--color) _weir_offer auto always never ;;
	esac
}

_weir_value() {
	case $command:$1 in
	logs:*) _weir_logs_value "$1" && return ;;
	collect:--state) _weir_topics && return ;;
	esac
	case $1 in
	-g | --group | --hold-for | --follower) _weir_groups ;;
	--dead-letter | --refused) _weir_topics ;;
	-F | --file | --socket | --ca | --cert | --key) _weir_paths -f ;;
	-D | --directory) _weir_paths -d ;;
	--multiline) _weir_offer indent ;;
	--allow) [[ $command != serve ]] || _weir_offer_lines < <(compgen -u) ;;
	--user | --owner | --anonymous) _weir_offer_lines < <(compgen -u) ;;
	--acks) _weir_offer none appended synced replicated ;;
	--assignor) _weir_offer sticky range round-robin ;;
	--at-end) _weir_offer wait eof ;;
	--before) _weir_offer end ;;
	--format) [[ $command != consume ]] || _weir_offer json log ;;
	--framing) _weir_offer lines writes ;;
	--from | --to) _weir_offer earliest latest ;;
	--preset) _weir_offer log ipc queue ;;
	--state) _weir_offer failed waiting running delayed ;;
	--storage) _weir_offer disk memory ;;
	--way) _weir_offer direct staged write ;;
	--when-full) _weir_offer overwrite block reject ;;
	esac
}

# _weir_operand N: the one that has N before it.
_weir_operand() {
	case $command:$1 in
	help:0) _weir_commands ;;
	quota:0) _weir_offer_lines < <(compgen -u) ;;
	groups:0 | reset:0) _weir_groups ;;
	alter:0 | bench:0 | describe:0 | get:0 | jobs:0 | produce:0 | reset:1 | run:0 | syslog:0 | trim:0 | work:0) _weir_topics ;;
	collect:0) _weir_offer file journal ;;
	collect:1 | compact:* | consume:* | delete:* | events:* | logs:* | metrics:* | ship:* | top:*) _weir_topics ;;
	apply:* | collect:* | produce:*) _weir_paths -f ;;
	dump:0 | salvage:[01] | start:0 | verify:0) _weir_paths -d ;;
	esac
}

_weir() {
	local program=$1 current=$2 command=${COMP_WORDS[1]} option='' operands=0 i word
	local -A takes_value=([--help]='')

	COMPREPLY=()
	if ((COMP_CWORD == 1)); then
		_weir_commands
		_weir_offer help --help --version
		return 0
	fi
	_weir_read_options
	for ((i = 2; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $word == -- && $command =~ ^(run|ship|work)$ ]]; then
			if ((i + 1 == COMP_CWORD)); then _weir_paths -c; else _weir_paths -f; fi
			return 0
		elif [[ $word == [=:] ]]; then
			# The shell splits words at these, so what follows belongs to what came before.
			option=${option:-$word}
		elif [[ $option && ! ($command == logs && $option == -n && $word == -*) ]]; then
			option=''
		elif [[ $word == -* ]]; then
			option=${takes_value[$word]:+$word}
		else
			operands=$((operands + 1))
		fi
	done
	if [[ $option ]]; then
		_weir_value "$option"
	elif [[ $current == -* ]]; then
		_weir_offer "${!takes_value[@]}"
	else
		_weir_operand $operands
	fi
	return 0
}

complete -F _weir weir
