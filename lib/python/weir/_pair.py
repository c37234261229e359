# SPDX-License-Identifier: MIT
"""Anonymous topics."""

import io
import os
from collections.abc import Callable
from typing import Any

from . import _convert, _native


class End(io.FileIO):
    """One end of a pair, to open a Consumer or a Producer on. multiprocessing can pass it on."""

    def __reduce_ex__(self, protocol: object) -> tuple[Callable[..., "End"], tuple[Any, ...]]:
        from multiprocessing.reduction import DupFd

        return rebuild, (DupFd(self.fileno()), self.mode)


def rebuild(passed: Any, mode: str) -> End:
    fd = passed.detach()
    # A program that the child runs must not keep the end open.
    os.set_inheritable(fd, False)
    return End(fd, mode)


def pair(
    *, size: int = 0, max_record: int = 0, partitions: int = 1, trusted: bool = True
) -> tuple[End, End]:
    """The reading and the writing end of a new topic in memory, which needs no name and no root.

    As with a pipe, a producer waits while it is full, and a consumer's loop ends once every copy of
    the writing end and every producer on it is closed. Each consumer gets every record, unless they
    share a group.

    size is 8 MiB by default, or what max_record needs. If the ends are not trusted, the kernel copies
    each record in and attests its sender.
    """
    reading, writing = _native.pair(
        0 if trusted else _native.PAIR_UNTRUSTED,
        _convert.count(partitions, "partitions", _convert.UINT32_MAX),
        _convert.count(size, "size"),
        _convert.count(max_record, "max_record", _convert.UINT32_MAX),
    )
    return End(reading, "r"), End(writing, "w")
