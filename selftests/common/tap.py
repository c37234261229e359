# SPDX-License-Identifier: GPL-2.0
"""For suites in Python: each function named test_* is a test."""

import contextlib
import os
import subprocess
import sys
import time
import traceback

# What the running case must undo.
cleanup = contextlib.ExitStack()


def same(expected, actual):
    assert expected == actual, f"\nexpected {expected!r:.2000}\n but got {actual!r:.2000}"


def has(text, *parts):
    for part in parts:
        assert part in text, f"\nexpected {part!r}\n      in {text!r:.4000}"


def eventually(check):
    """Gives the first true result of check()."""
    deadline = time.monotonic() + 60
    while not (result := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def as_user(uid):
    """Arguments for subprocess."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}


def run(*command, uid=None, status=0, **options):
    """Gives the output, or the errors if the status that is expected is not 0."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        check=False,
        **as_user(uid),
        **options,
    )
    assert done.returncode == status, f"{command} gave {done.returncode}: {done.stderr}"
    return done.stderr if status else done.stdout


def weir(*arguments, **options):
    return run("weir", *arguments, **options)


def select_cases(names):
    """As common/cases.sh does."""
    words = os.environ.get("WEIR_CASES", "").split()
    for word in words:
        if any(name.startswith(word) for name in names):
            print("#@ matched", word)
    names = [name for name in names if name.startswith(tuple(words or [""]))]
    if not names:
        print("1..0 # no case here matches:", *words)
        sys.exit(4)
    return names


def passes(case, explain):
    try:
        with cleanup:
            case()
        return True
    except Exception:  # noqa: BLE001 (any error fails the case, and the next still runs)
        for line in (traceback.format_exc() + explain()).splitlines():
            print("#", line)
        return False


def run_cases(module, explain=str, after_each=str):
    """Call it with globals(). explain() gives more to show of a failure. True if any failed."""
    names = select_cases([name[5:] for name in module if name.startswith("test_")])
    failed = False
    print(f"TAP version 13\n1..{len(names)}")
    for number, name in enumerate(names, 1):
        passed = passes(module["test_" + name], explain)
        after_each()
        print("ok" if passed else "not ok", number, name, flush=True)
        failed |= not passed
    return failed
