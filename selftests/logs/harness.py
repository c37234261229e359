# SPDX-License-Identifier: GPL-2.0
"""What the suites of this folder share. Each case runs in a directory of its own on the disk."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tap import cleanup, run_cases, weir

numbers = itertools.count()
errors = Path(tempfile.mkdtemp()) / "errors"


def topic(*settings):
    name = f"t{next(numbers)}"
    weir("create", name, "--size", "32M", *(settings or ["--preset", "log"]))
    cleanup.callback(subprocess.run, ["weir", "delete", name], check=False)
    return name


def write(name, data):
    Path("/dev/weir", name).write_bytes(data.encode() if isinstance(data, str) else data)


def values(name):
    return subprocess.check_output(["weir", "consume", name]).split(b"\n")[:-1]


def records(*arguments):
    return [json.loads(line) for line in weir("logs", "-o", "json", *arguments).splitlines()]


def start(*arguments, **options):
    with errors.open("a") as log:
        child = subprocess.Popen(["weir", *map(str, arguments)], stderr=log, **options)
    cleanup.callback(child.wait)
    cleanup.callback(child.kill)
    return child


def said():
    return errors.read_text() if errors.exists() else ""


def restart(between=str):
    weir("stop")
    try:
        between()
    finally:
        weir("start")


def metric(name, label):
    lines = [line for line in weir("metrics").splitlines() if line.startswith(f"weir_{name}{{")]
    return sum(int(line.split()[-1]) for line in lines if f'"{label}"' in line)


def run_tests(module):
    def begin_afresh():
        errors.unlink(missing_ok=True)
        os.chdir(tempfile.mkdtemp(dir=top))
        os.chmod(".", 0o755)

    top = "/var/lib/weir/scratch"
    os.mkdir(top)
    begin_afresh()
    failed = run_cases(module, said, begin_afresh)
    shutil.rmtree(top)
    sys.exit(failed)
