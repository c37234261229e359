#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The pipeline of bank transfers under power cuts, as well as kills and stalls.
# This suite boots guests.
WEIR_LOAD=bank exec "$(dirname "$0")/powercut_host.sh"
