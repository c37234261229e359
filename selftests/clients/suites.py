# SPDX-License-Identifier: GPL-2.0
"""For each outside suite: which tests it has, how to run one, and how to read its verdict."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Kafka fails an early part of each, which would hide the rest. So each part counts as a test.
SPLIT_TESTS = ("0081_admin", "0103_transactions", "0113_cooperative_rebalance")
LONGEST_TEST = "0113_u_multiple_subscription_changes"
# Each sends hundreds of megabytes.
BULK_TESTS = ("0041_fetch_max_bytes", "0082_fetch_max_bytes")


@dataclass
class Test:
    suite: str
    name: str
    command: list[str]
    directory: Path
    environment: dict[str, str]
    # What the output holds if the test passed, and if it skipped itself.
    passed: str
    skipped: str
    # Any text that the result depends on, besides the above.
    inputs: str = ""
    seconds: int = 300
    # It takes all of an emulated guest, and the time-outs of other tests would expire.
    alone: bool = False


def librdkafka_subtests(tests: Path, name: str) -> list[str]:
    """The functions that the runner can select, in a test that is to be split."""
    if name not in SPLIT_TESTS:
        return []
    source = next(tests.glob(f"{name[:4]}-*.c*")).read_text()
    functions = re.findall(r"(?ms)^(?:static )?void\s(\w+)\((.*?)^}", source)
    return [function for function, body in functions if "SUB_TEST" in body]


def librdkafka(directories: dict[str, Path], address: str) -> list[Test]:
    """A failure ends the runner, so each number gets a process. -L leaves out the local tests."""
    tests = directories["librdkafka"] / "source/tests"
    # The suite's own allowance for a slow broker, since the guest may be emulated.
    settings = f"bootstrap.servers={address}\ntest.timeout.multiplier=3\n"
    (tests / "test.conf").write_text(settings)

    def describe(name: str, passed: str, **variables: str) -> Test:
        environment = {
            "TESTS": name[:4],
            "TEST_KAFKA_VERSION": "4.1.0",
            "KAFKA_PATH": str(directories["kafka-tools"]),
            "BROKERS": address,
            "LD_LIBRARY_PATH": "../src:../src-cpp",
            **variables,
        }
        return Test(
            "librdkafka",
            name,
            ["./test-runner", "-L", "-p1"],
            tests,
            environment,
            passed,
            skipped="ALL TESTS PASSED",
            inputs=settings,
            seconds=900 if name == LONGEST_TEST else 300,
            alone=name in BULK_TESTS,
        )

    found = []
    for name, flags in re.findall(r"_TEST\((\d{4}_\w+),([^,)]*)", (tests / "test.c").read_text()):
        if "TEST_F_LOCAL" in flags or "TEST_F_MANUAL" in flags:
            continue
        found += [
            describe(f"{name[:4]}_{part}", rf"\[ {part}:\d+.*: PASS ", SUBTESTS=f"{part}:")
            for part in librdkafka_subtests(tests, name)
        ] or [describe(name, rf" {name} +\| +PASSED \|")]
    return found


def franz_go(directories: dict[str, Path], address: str) -> list[Test]:
    program = directories["franz-go"] / "kgo.test"
    names = subprocess.check_output([program, "-test.list", "^Test"], text=True).split()
    return [
        Test(
            "franz-go",
            name,
            [str(program), "-test.v", "-test.timeout=0", f"-test.run=^{name}$"],
            directories["franz-go"] / "source/pkg/kgo",
            {"KGO_SEEDS": address, "KGO_TEST_RF": "1", "KGO_TEST_RECORDS": "50000"},
            passed=rf"(?m)^--- PASS: {name} ",
            skipped=rf"(?m)^--- SKIP: {name} ",
            seconds=600,
            alone=name.upper().endswith("ETL"),
        )
        for name in names
    ]


def checks(
    suite: str, directories: dict[str, Path], address: str, alone: bool = False
) -> list[Test]:
    """The functions of the script that is named for the suite."""
    pattern = re.compile(r"^check_(\w+)\(\) {\n.*?^}\n", re.MULTILINE | re.DOTALL)
    text = (HERE / suite).read_text()
    return [
        Test(
            suite,
            check[1],
            [f"./{suite}", check[1]],
            HERE,
            {"KAFKA_PATH": str(directories[suite]), "BROKERS": address},
            passed=rf"(?m)^passed {check[1]}$",
            skipped=r"(?!)",
            inputs=check[0] + pattern.sub("", text).replace("\n", ""),
            alone=alone,
        )
        for check in pattern.finditer(text)
    ]


SUITES: dict[str, Callable[[dict[str, Path], str], list[Test]]] = {
    "librdkafka": librdkafka,
    "franz-go": franz_go,
    "kafka-tools": partial(checks, "kafka-tools"),
    "kafka-streams": partial(checks, "kafka-streams", alone=True),
}
