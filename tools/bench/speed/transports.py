# SPDX-License-Identifier: GPL-2.0
"""The transports that need no server, weir's among them: how each is set up and tuned."""

import fcntl
import os
import socket
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ends import OUT, TOP, Child, Link, Word, run

WEIR = TOP / "build" / "bin" / "weir"
BUFFER_BYTES = 1 << 20
SO_SNDBUFFORCE = 32
topic_numbers = count()


@dataclass
class Load:
    """What a link is to carry. Not every transport knows every field."""

    size: int = 128
    lines: str = ""
    senders: int = 1
    receivers: int = 1
    round_trips: bool = False
    checksums: bool = False
    options: list[str] = field(default_factory=list)  # for the ends
    settings: list[str] = field(default_factory=list)  # for a topic

    def words(self) -> list[str]:
        return [f"size={self.size}", f"lines={self.lines}", *self.options]


def module_is_loaded() -> bool:
    return Path("/dev/weir-control").exists()


def scratch(stack: ExitStack, parent: str) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=parent)))


def in_memory(stack: ExitStack) -> Path:
    return scratch(stack, "/dev/shm")


def on_disk(stack: ExitStack) -> Path:
    """In a guest, that is the store's disk."""
    return scratch(stack, "/var/lib/weir" if "WEIR_KO" in os.environ else "/var/tmp")


def end(name: str, load: Load, *options: str) -> list[Word]:
    return [OUT / f"end-{name}", *load.words(), *options]


def connect(
    stack: ExitStack, load: Load, command: list[Word], there: Word, back: Word = ""
) -> Link:
    if load.round_trips:
        echo = Child(stack, [*command, f"from={there}", f"to={back}", "echo=1"])
        return Link([Child(stack, [*command, f"to={there}", f"from={back}"])], [echo])
    receivers = [Child(stack, [*command, f"from={there}"]) for _ in range(load.receivers)]
    senders = [Child(stack, [*command, f"to={there}", f"sender={n}"]) for n in range(load.senders)]
    return Link(senders, receivers)


def topic_name() -> str:
    return f"bench-{os.getpid()}-{next(topic_numbers)}"


def topic(stack: ExitStack, *settings: str) -> Path:
    name = topic_name()
    run(WEIR, "create", name, *settings)
    stack.callback(run, WEIR, "delete", name)
    return Path("/dev/weir") / name


def max_record(load: Load) -> int:
    return max(load.size, 1 << 20)


def ipc_topic(stack: ExitStack, load: Load) -> Path:
    checksums = "--checksum" if load.checksums else "--no-checksum"
    largest = f"--max-record={max_record(load)}"
    return topic(stack, "--preset=ipc", largest, checksums, *load.settings)


def disk_topic(stack: ExitStack, load: Load) -> Path:
    """As it comes, except that it waits for its reader rather than overrun it."""
    return topic(stack, "--when-full=block", "--hold-readers", *load.settings)


def direct(stack: ExitStack, load: Load) -> Link:
    back = ipc_topic(stack, load) if load.round_trips else ""
    return connect(stack, load, end("weir", load), ipc_topic(stack, load), back)


def staged(stack: ExitStack, load: Load) -> Link:
    return connect(stack, load, end("weir", load), disk_topic(stack, load))


def appended(stack: ExitStack, load: Load) -> Link:
    return connect(stack, load, end("weir", load, "appended=1"), disk_topic(stack, load))


def write(stack: ExitStack, load: Load) -> Link:
    return connect(stack, load, end("weir", load, "way=write"), disk_topic(stack, load))


def shared_files(stack: ExitStack) -> tuple[Path, Path]:
    place = in_memory(stack)
    for name in "there", "back":
        (place / name).touch()
    return place / "there", place / "back"


def library(stack: ExitStack, load: Load) -> Link:
    """An ipc topic: a real one if that can be had."""
    if module_is_loaded():
        return direct(stack, load)
    options = f"max-record={max_record(load)}", f"checksums={load.checksums:d}"
    return connect(stack, load, end("stand-in", load, *options), *shared_files(stack))


def limit(stack: ExitStack, load: Load) -> Link:
    return connect(stack, load, end("limit", load), *shared_files(stack))


def descriptors(
    stack: ExitStack, load: Load, command: list[Word], sending: int, *receiving: int
) -> Link:
    def start(fd: int, way: str, other_way: str, *options: str) -> Child:
        back = [f"{other_way}={fd}"] if load.round_trips else []
        return Child(stack, [*command, f"{way}={fd}", *back, *options], [fd])

    receivers = [start(fd, "from", "to", "echo=1") for fd in receiving]
    senders = [start(sending, "to", "from", f"sender={n}") for n in range(load.senders)]
    return Link(senders, receivers)


def pipe(stack: ExitStack, load: Load) -> Link:
    receiving, sending = os.pipe()
    for fd in receiving, sending:
        stack.callback(os.close, fd)
    fcntl.fcntl(sending, fcntl.F_SETPIPE_SZ, BUFFER_BYTES)
    return descriptors(stack, load, end("descriptor", load), sending, receiving)


def datagram_socket(stack: ExitStack, made: socket.socket) -> socket.socket:
    # Each small datagram is charged about six times its size.
    option = socket.SO_SNDBUF if os.geteuid() else SO_SNDBUFFORCE
    made.setsockopt(socket.SOL_SOCKET, option, 4 * BUFFER_BYTES)
    return stack.enter_context(made)


def unix(stack: ExitStack, load: Load) -> Link:
    """A pair, since net.unix.max_dgram_qlen does not bind one."""
    pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    sending, receiving = (datagram_socket(stack, made).fileno() for made in pair)
    command = end("descriptor", load, f"datagrams={1 if load.round_trips else 64}")
    return descriptors(stack, load, command, sending, receiving)


def appending(stack: ExitStack, load: Load, path: Path) -> Link:
    sending = stack.enter_context(path.open("ab")).fileno()
    receiving = [stack.enter_context(path.open("rb")).fileno() for _ in range(load.receivers)]
    return descriptors(stack, load, end("descriptor", load, "newline=1"), sending, *receiving)


def file(stack: ExitStack, load: Load) -> Link:
    return appending(stack, load, on_disk(stack) / "log")


def tmpfs(stack: ExitStack, load: Load) -> Link:
    return appending(stack, load, in_memory(stack) / "log")
