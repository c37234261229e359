# SPDX-License-Identifier: MIT
"""Between Python's values and the library's. The C extension calls these too."""

import errno
import math
import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, Protocol, TypeAlias

from . import _native

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UINT32_MAX = 2**32 - 1
INT64_MAX = 2**63 - 1
LOSS_CAUSES = ["none", "overrun", "damage", "rewound", "trimmed"]
ADVICE = {
    errno.ENOPKG: "; load it with 'sudo modprobe weir', or try this in a VM: 'weir-vm -- python3 ...',"
    " which in weir's source is selftests/vm/run",
    errno.ENOMEDIUM: "; attach one with 'sudo weir start'",
    errno.ESHUTDOWN: "; open it again after 'weir start'",
    errno.EMSGSIZE: ", which is Producer.max_record",
    errno.ENOMSG: "; use another group, or pass change_group=True",
    errno.EPROTOTYPE: ", as workers and consumers do; use another group, or pass change_group=True",
}


class HasFileno(Protocol):
    def fileno(self) -> int: ...


Duration: TypeAlias = timedelta | float
Position: TypeAlias = Literal["earliest", "latest"] | int | datetime
TopicLike: TypeAlias = str | os.PathLike[str] | HasFileno


class Sender(NamedTuple):
    """The process that sent a record.

    The kernel vouches for it if it is attested, and a privileged relay if it is relayed. On a direct
    topic it is neither, and so only the sender's own word.
    """

    pid: int
    uid: int
    gid: int
    comm: str | None
    cgroup: str | None
    unit: str | None
    attested: bool
    relayed: bool


class RecordsLost(OSError):
    """Records were gone before they were read. The consumer goes on after them if it is asked.

    The cause is "overrun", "trimmed" or "damage"; or "rewound" if a power cut took records that
    the group had committed.
    """

    partition: int
    first: int
    count: int
    cause: str


def error(number: int, text: bytes, topic: str | None) -> OSError:
    message = text.decode(errors="backslashreplace") + ADVICE.get(number, "")
    return OSError(number, message, topic) if topic else OSError(number, message)


@contextmanager
def meaning(number: int, message: str, *, added: bool = False) -> Iterator[None]:
    """Say what an errno means in this call: in place of the library's words, or added to them."""
    try:
        yield
    except OSError as failure:
        if failure.errno == number:
            failure.strerror = f"{failure.strerror}; {message}" if added else message
        raise


def loss(number: int, topic: str, partition: int, first: int, count: int, cause: int) -> OSError:
    message = f"lost {count} records of partition {partition} from offset {first} on"
    lost = RecordsLost(number, f"{message} ({LOSS_CAUSES[cause]})", topic)
    lost.partition, lost.first, lost.count = partition, first, count
    lost.cause = LOSS_CAUSES[cause]
    return lost


def milliseconds(duration: Duration) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not hasattr(seconds, "__float__"):
        raise TypeError(f"a duration is a timedelta or seconds, not {duration!r}")
    if not seconds >= 0:
        raise ValueError(f"a duration cannot be {duration!r}")
    return math.ceil(min(round(seconds * 1000, 6), INT64_MAX // 2))


def nanoseconds(time: datetime) -> int:
    """A naive datetime is in the local zone, as for its own timestamp()."""
    if not isinstance(time, datetime):
        raise TypeError(f"a time must be a datetime, not {type(time).__name__}")
    return (time.astimezone(UTC) - EPOCH) // timedelta(microseconds=1) * 1000


def moment(since_epoch_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=since_epoch_ns // 1000)


def count(number: int, name: str = "a number", most: int = INT64_MAX) -> int:
    if not hasattr(number, "__index__"):
        raise TypeError(f"{name} must be an int, not {number!r}")
    if not 0 <= operator.index(number) <= most:
        raise ValueError(f"{name} must be from 0 to {most}, not {number}")
    return operator.index(number)


def choice(value: str, name: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def partition_or_all(partition: int | None) -> int:
    return _native.ALL_PARTITIONS if partition is None else count(partition, "partition", 2**31)


def whence(position: Position) -> tuple[int, int]:
    """A negative offset counts back from the end."""
    if isinstance(position, datetime):
        return _native.SEEK_TIME, max(nanoseconds(position), 0)
    if isinstance(position, str):
        latest = choice(position, "a position", ["earliest", "latest"])
        return _native.SEEK_LATEST if latest else _native.SEEK_EARLIEST, 0
    if not hasattr(position, "__index__"):
        raise TypeError(f"a position is 'earliest', 'latest', an int or a datetime, not {position!r}")
    return _native.SEEK_OFFSET if position >= 0 else _native.SEEK_LATEST, count(abs(position))


def node(topic: TopicLike) -> str | int:
    if isinstance(topic, (str, os.PathLike)):
        return os.fspath(topic)
    if not hasattr(topic, "fileno"):
        raise TypeError(f"a topic is a name or an end of a pair, not {type(topic).__name__}")
    return topic.fileno()
