# SPDX-License-Identifier: GPL-2.0
"""Each example of docs/guide/python.md runs, and prints what the guide says."""

import os
import re
import sys
from pathlib import Path

import tap

GUIDE = Path(__file__).parents[2] / "docs" / "guide" / "python.md"
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def test_the_guides_examples(fork, tmp_path):
    examples = EXAMPLE.findall(GUIDE.read_text())
    assert len(examples) > 5
    for code, expected in examples:

        def run(code=code):
            with open(tmp_path / "output", "w", 1) as sys.stdout:
                exec(code, {"__name__": "__main__"})  # noqa: S102

        assert fork(run)() == 0, code
        assert (tmp_path / "output").read_text() == expected


def test_without_the_module_the_error_says_what_to_do():
    tap.run("rmmod", "weir")
    try:
        said = tap.run(sys.executable, "-c", "import weir; weir.Producer('orders')", status=1)
    finally:
        tap.run("insmod", os.environ["WEIR_KO"])
    tap.has(said, "modprobe weir", "weir-vm")
