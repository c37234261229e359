#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# This suite boots guests.
# A guest has no network, so the decoder that ship_cases.py needs is fetched here first.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

packages=$("$here/otlp-packages")
exec "$here/../vm/run" --no-build -- env "PYTHONPATH=$packages" "$here/ship_cases.py"
