#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""weir beside its peers. Run it by "make bench", which builds what it needs."""

import argparse
import json
import os
import re
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import peers
import report
import transports
from ends import OUT, Failure, run
from places import Guest, Place
from scenarios import RATIOS, SCENARIOS, Result, Setup

RESULTS = OUT / "results.json"
# A guest has its own /tmp and /run, so it gets the real log lines from this copy.
LINES = OUT / "lines.log"
LINE_SCENARIOS = {"lines", "logs-vs-journalctl", "collect-vs-rsyslog"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {' '.join(SCENARIOS)}")
    parser.add_argument("--lines", type=Path, required=True, help="a file of real log lines")
    parser.add_argument("names", nargs="*", help="run only these, and keep the others' results")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in SCENARIOS:
            parser.error(f"no scenario {name!r}: choose from {' '.join(SCENARIOS)}")
    if LINE_SCENARIOS & set(arguments.names or SCENARIOS):
        try:
            LINES.write_bytes(arguments.lines.read_bytes())
        except OSError as error:
            parser.error(f"cannot copy the log lines, which LINES_FROM names: {error}")
    return arguments


def describe(module: Place) -> Result:
    model = re.search(r"Model name: *(.*)", run("env", "LC_ALL=C", "lscpu"))
    about: Result = module.ask("describe")
    return about | {"cores": os.cpu_count(), "processor": model[1] if model else "unknown make"}


def save(results: report.Results) -> None:
    ratios = {
        name: round(results[name]["ratio"], 3)
        for name, (target, _) in RATIOS.items()
        if target and name in results
    }
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    (OUT / "ratios.json").write_text(json.dumps(ratios, indent=1) + "\n")


def main() -> int:
    arguments = parse_arguments()
    results = json.loads(RESULTS.read_text()) if arguments.names and RESULTS.exists() else {}
    failed = []
    # So that topics, servers and files are cleared away then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in arguments.names or SCENARIOS:
        began = time.monotonic()
        results.pop(name, None)
        # A guest of its own, so that no scenario inherits another's state.
        with ExitStack() as stack:
            host = Place()
            module = host if transports.module_is_loaded() else Guest(stack)
            try:
                # A guest has no network to fetch them over.
                if "kafka" in name:
                    peers.jars(peers.KAFKA_POM)
                results[name] = SCENARIOS[name](Setup(host, module, str(LINES)))
                if not name.startswith("native") and name != "instructions":
                    results["machine"] = describe(module)
            except (Failure, OSError) as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                failed.append(name)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
        save(results)
    report.write_page(results)
    print(report.ratios_table(results), f"The rest is in {OUT / 'performance.md'}", sep="\n")
    if failed:
        print("Failed:", *failed, file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
