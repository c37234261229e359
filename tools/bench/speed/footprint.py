# SPDX-License-Identifier: GPL-2.0
"""What a topic takes up: bytes for each record, and memory."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

import transports
from ends import OUT, Child, Figures, Link, run
from transports import Load

CGROUPS = Path("/sys/fs/cgroup")


def fill(node: Path, load: Load, records: int, interval: int = 0) -> None:
    with ExitStack() as stack:
        Link([Child(stack, transports.end("weir", load, f"to={node}"))]).lap(records, interval)


def overhead(settings: list[str], options: list[str], records: int, interval: int) -> Figures:
    load = Load(options=options)
    with ExitStack() as stack:
        node = transports.topic(stack, *settings)
        fill(node, load, records, interval)
        weight = json.loads(run(OUT / "weigh", node))
    return {"bytes": weight["bytes"] / weight["records"] - load.size}


def read_counts(path: Path) -> dict[str, int]:
    return {name: int(count) for name, count in map(str.split, path.read_text().splitlines())}


def remove_cgroup(cgroup: Path) -> None:
    """A server's children may take a moment to follow it."""
    while read_counts(cgroup / "cgroup.events")["populated"]:
        time.sleep(0.01)
    cgroup.rmdir()


def new_cgroup(stack: ExitStack, name: str) -> Path:
    cgroup = CGROUPS / f"weir-bench-{os.getpid()}-{name}"
    controllers = CGROUPS / "cgroup.subtree_control"
    if "memory" not in controllers.read_text().split():
        controllers.write_text("+memory")
        stack.callback(controllers.write_text, "-memory")
    cgroup.mkdir()
    stack.callback(remove_cgroup, cgroup)
    return cgroup


def memory(partitions: int, megabytes: int) -> Figures:
    """A topic is charged to the cgroup that made it, so this makes it from a new one."""
    home = CGROUPS / Path("/proc/self/cgroup").read_text().strip().removeprefix("0::/")
    with ExitStack() as stack:
        cgroup = new_cgroup(stack, "topic")
        (cgroup / "cgroup.procs").write_text("0")
        try:
            node = transports.topic(stack, "--partitions", str(partitions), "--size", "1G")
        finally:
            (home / "cgroup.procs").write_text("0")
        fill(node, Load(size=1024), megabytes << 10)
        stat = read_counts(cgroup / "memory.stat")
    # Most slab memory here is the file system's, and goes when its pages are reclaimed.
    pinned = stat["kernel"] - stat["slab_reclaimable"]
    return {"pinned": pinned, "reclaimable": stat["file"] + stat["slab_reclaimable"]}
