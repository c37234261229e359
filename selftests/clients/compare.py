#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""Run suites that others wrote against one Kafka broker and against weir, and compare.

A test counts if Kafka passes it, and it sent Kafka a request. Kafka's results are cached.
Logs and results.json are left in build/clients.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path

from observer import Observer
from suites import HERE, SUITES, Test

REQUIRED_PERCENT = 95
running: set[subprocess.Popen[bytes]] = set()


@dataclass
class Result:
    verdict: str
    seconds: int
    requests: int = 0

    def standing(self) -> str:
        """Of Kafka's result: whether the test counts, or why not."""
        if not self.requests:
            return "never reach the broker"
        return "count" if self.verdict == "passed" else "do not pass against Kafka"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="selftests/clients/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    add("--tests", default="", metavar="'A B'", help="only tests whose names start so")
    add("--side", choices=["kafka", "weir"], help="only that; Kafka is then run again")
    add("--jobs", type=int, default=5, help="how many tests run at a time (5)")
    # These come from the script "run".
    add("--name-suites", action="store_true", help=argparse.SUPPRESS)
    add("--directory", action="append", help=argparse.SUPPRESS)
    add("--broker", help=argparse.SUPPRESS)
    add("--port", type=int, help=argparse.SUPPRESS)
    add("--output", type=Path, help=argparse.SUPPRESS)
    add("--baselines", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.suites = options.suites or list(SUITES)
    for suite in set(options.suites) - set(SUITES):
        parser.error(f"no suite '{suite}': choose from {', '.join(SUITES)}")
    return options


def select_tests(options: argparse.Namespace) -> list[Test]:
    directories = {name: Path(path) for name, path in (d.split("=", 1) for d in options.directory)}
    address = f"127.0.0.1:{options.port}"
    tests = [test for suite in options.suites for test in SUITES[suite](directories, address)]
    prefixes = tuple(options.tests.split())
    for prefix in prefixes:
        if not any(test.name.startswith(prefix) for test in tests):
            sys.exit(f"no test's name starts with '{prefix}'")
    return [test for test in tests if test.name.startswith(prefixes or "")]


def baseline_path(test: Test, options: argparse.Namespace) -> Path:
    """A suite's directory is named for its version and for how it was built."""
    directory = "" if test.directory == HERE else str(test.directory)
    inputs = (options.broker, directory, test.command, test.environment, test.inputs, test.seconds)
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    return Path(options.baselines, test.suite, f"{test.name}-{key}.json")


def log_path(test: Test, side: str, options: argparse.Namespace) -> Path:
    return Path(options.output, side, test.suite, f"{test.name}.log")


def kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run_test(test: Test, side: str, options: argparse.Namespace) -> Result:
    log = log_path(test, side, options)
    log.parent.mkdir(parents=True, exist_ok=True)

    def start() -> subprocess.Popen[bytes]:
        # With none of the caller's variables, since the suites read many.
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **test.environment}
        with log.open("wb") as output:
            return subprocess.Popen(
                test.command,
                cwd=test.directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    began = time.monotonic()
    observer = Observer(options.port, start) if side == "kafka" else None
    process = observer.process if observer else start()
    running.add(process)
    try:
        process.wait(test.seconds)
        verdict = "failed"
    except subprocess.TimeoutExpired:
        verdict = "timed out"
    kill(process)
    running.remove(process)
    if process.wait() == 0:
        text = log.read_text(errors="replace")
        if re.search(test.passed, text):
            verdict = "passed"
        elif re.search(test.skipped, text):
            verdict = "skipped"
    result = Result(verdict, round(time.monotonic() - began))
    if observer:
        observer.close()
        result.requests = observer.requests
    return result


def run_side(
    side: str, tests: list[Test], options: argparse.Namespace
) -> Iterator[tuple[Test, Result]]:
    if not tests:
        return
    print(f"Running {len(tests)} tests against {side}", flush=True)
    command = [str(HERE / "run"), "--server", side]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if not server.stdout or not server.stdout.readline():
            sys.exit(f"{side} did not start")
        pool = ThreadPoolExecutor(options.jobs)
        try:
            rounds = [[test for test in tests if not test.alone]]
            for together in rounds + [[test] for test in tests if test.alone]:
                futures = {pool.submit(run_test, test, side, options): test for test in together}
                for future in as_completed(futures):
                    test, result = futures[future], future.result()
                    if side == "weir" or result.requests:
                        name = f"{test.suite} {test.name}"
                        print(f"{side}: {name} {result.verdict} ({result.seconds} s)", flush=True)
                    yield test, result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in list(running):
                kill(process)


def take_baselines(tests: list[Test], options: argparse.Namespace) -> dict[str, Result]:
    paths = {test.name: baseline_path(test, options) for test in tests}
    wanted = [test for test in tests if options.side == "kafka" or not paths[test.name].exists()]
    if wanted and options.side == "weir":
        sys.exit(f"Kafka has not run {wanted[0].name} yet: leave out --side")
    for test, result in run_side("kafka", wanted, options):
        paths[test.name].parent.mkdir(parents=True, exist_ok=True)
        paths[test.name].write_text(json.dumps(asdict(result)))
    return {name: Result(**json.loads(path.read_text())) for name, path in paths.items()}


def read_causes() -> dict[str, str]:
    text = (HERE / "causes").read_text()
    entries = re.findall(r"(?m)^(\w+)\n((?:\t.*\n)+)", text)
    return {name: " ".join(cause.split()) for name, cause in entries}


def report(
    tests: list[Test],
    kafka: dict[str, Result],
    weir: dict[str, Result],
    options: argparse.Namespace,
) -> bool:
    """Returns whether every suite is good enough, and each failure has a known cause."""
    causes, totals, good = read_causes(), {}, True
    for suite in dict.fromkeys(test.suite for test in tests):
        own = [test for test in tests if test.suite == suite]
        standings = Counter(kafka[test.name].standing() for test in own)
        print(f"\n{suite}: " + ", ".join(f"{n} {what}" for what, n in standings.most_common()))
        if options.side == "kafka":
            continue
        failed = [test for test in own if test.name in weir and weir[test.name].verdict != "passed"]
        counted, passed = standings["count"], standings["count"] - len(failed)
        print(f"  weir passes {passed} of {counted}")
        for test in failed:
            unknown = f"no cause is known; see {log_path(test, 'weir', options)}"
            print(f"  {test.name} {weir[test.name].verdict}: {causes.get(test.name, unknown)}")
            good &= test.name in causes
        good &= 100 * passed >= REQUIRED_PERCENT * counted and bool(counted or options.tests)
        totals[suite] = {"kafka": counted, "weir": passed}
    # A few chosen tests must not pass for a suite's result.
    if totals and not options.tests:
        (options.output / "results.json").write_text(json.dumps(totals, indent=2) + "\n")
    return good


def main() -> None:
    options = parse_options()
    if options.name_suites:
        # librdkafka's suite calls Kafka's tools.
        print(*{"kafka-tools", *options.suites})
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tests = select_tests(options)
    kafka = take_baselines(tests, options)
    weir = {}
    if options.side != "kafka":
        counted = [test for test in tests if kafka[test.name].standing() == "count"]
        counted.sort(key=lambda test: -kafka[test.name].seconds)
        weir = {test.name: result for test, result in run_side("weir", counted, options)}
    sys.exit(not report(tests, kafka, weir, options))


main()
