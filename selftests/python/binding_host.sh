#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# This suite boots guests.
# A guest has no network, so the packages are built and fetched here first.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

packages=$("$here/packages" pytest==8.4.2 numpy==2.2.6)
exec "$here/../vm/run" --no-build -- env "PYTHONPATH=$packages:$here/../common" \
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OPENBLAS_NUM_THREADS=1 \
	/usr/bin/python3 -B -X faulthandler -m pytest -qq --no-summary -p no:cacheprovider \
	--capture=sys -W error "$here"
