# SPDX-License-Identifier: GPL-2.0
"""Fixtures, and pytest's results as TAP."""

import contextlib
import faulthandler
import itertools
import os
import sys
import traceback

import pytest
import weir
from tap import select_cases

numbers = itertools.count(1)
failures = {}


def say(text):
    print(text, file=sys.__stdout__, flush=True)


def pytest_collectreport(report):
    if report.failed:
        say(f"Bail out! {report.longreprtext}")


def pytest_collection_modifyitems(items):
    with contextlib.redirect_stdout(sys.__stdout__):
        names = select_cases([item.name.removeprefix("test_") for item in items])
    items[:] = [item for item in items if item.name.removeprefix("test_") in names]
    say(f"TAP version 13\n1..{len(items)}")


def pytest_report_teststatus():
    return "", "", ""


def pytest_runtest_setup():
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stdout__)


def pytest_runtest_logreport(report):
    if not report.passed:
        failures[report.nodeid] = report.longreprtext + report.capstderr
    if report.when == "teardown":
        for line in failures.get(report.nodeid, "").splitlines():
            say(f"# {line}")
        name = report.nodeid.partition("::test_")[2]
        say(f"{'not ok' if report.nodeid in failures else 'ok'} {next(numbers)} {name}")


@pytest.fixture(autouse=True)
def delete_topics():
    yield
    for each in weir.topics():
        weir.delete(each.name)


@pytest.fixture
def topic():
    names = (f"t{number}" for number in itertools.count())

    def create(*values, **settings):
        name = next(names)
        weir.create(name, **{"size": 8 << 20} | settings)
        with weir.Producer(name) as producer:
            for value in values:
                producer.send(value)
        return name

    return create


@pytest.fixture
def fork():
    """fork(function) runs it in a child, and gives a function that waits for the exit code."""

    def start(function):
        if pid := os.fork():
            return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            function()
            os._exit(0)
        except BaseException:  # noqa: BLE001 (the child must not go on as pytest)
            traceback.print_exc(file=sys.__stderr__)
            os._exit(1)

    return start
