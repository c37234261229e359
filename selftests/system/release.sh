# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the boots of the upgrade. The directory $old has what belongs to the last release.
# shellcheck source=selftests/system/common.sh
. /opt/test/common.sh
# shellcheck source=selftests/released/store.sh
. /opt/test/store.sh

readonly old=/opt/test/old store=/var/lib/weir
# shellcheck disable=SC2034 # The boots use it.
readonly old_backup=/var/tmp/before-upgrade
PATH=$PATH:$old/shared
[[ ! -d /var/tmp/expected ]] || cp -r /var/tmp/expected "$scratch"

# old_guide HEADING [PAGE]
old_guide() {
	STORE=$store follow "$old/docs/${2:-operating}.md" "$1"
}

# is_loaded WEIR: whether the module that is loaded belongs to that command.
is_loaded() {
	same "$("$1" --version)" "weir $(</sys/module/weir/version)"
}

# reads_as UID GID TOPIC
reads_as() {
	setpriv --reuid "$1" --regid "$2" --clear-groups weir consume "$3" -c 1
}

has_all_from_before_the_cut() {
	is_whole
	served old
	spoke svc.billing billing.service old 100
	spoke syslog chatty.service old 100
	same 'old 1' "$(reads_as nobody adm svc.billing)"
	reads_as 4003 4003 kinds
	refused 1 kinds reads_as 4005 4005 kinds
}

# services_log WORD
services_log() {
	request "$1"
	eventually served "$1"
	logger "relayed when $1"
	eventually sh -c "weir consume syslog | grep 'relayed when $1'"
}
