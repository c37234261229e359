# SPDX-License-Identifier: MIT
"""Making, changing and looking at topics, groups and jobs. Changes need root, or a quota."""

import errno
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from . import _convert, _native
from ._convert import Duration, Position

WhenFull: TypeAlias = Literal["overwrite", "block", "reject"]
State: TypeAlias = Literal["waiting", "running", "failed", "delayed"]

WHEN_FULL: list[WhenFull] = ["overwrite", "block", "reject"]
STATES: list[State] = ["waiting", "running", "failed", "delayed"]
NUMBERS = {"size": "budget"} | {
    name: name for name in ["partitions", "max_record", "uid", "gid", "mode", "rate", "burst"]
}
DURATIONS = {"retain": "retain_ms", "flush": "flush_ms", "tombstones": "tombstone_ms"}
SWITCHES = {
    "memory": _native.TOPIC_MEMORY,
    "direct": _native.TOPIC_DIRECT,
    "compact": _native.TOPIC_COMPACT,
    "compress": _native.TOPIC_COMPRESS,
    "drop": _native.TOPIC_DROP,
    "keep": _native.TOPIC_KEEP,
    "hold_readers": _native.TOPIC_HOLD_READERS,
}
TOPICS, PARTITIONS, GROUPS = range(3)
NO_OFFSET = 2**64 - 1


class Settings(TypedDict, total=False):
    """As in weir-create(1). Sizes are bytes, and a retain of None is for ever."""

    partitions: int
    size: int
    max_record: int
    retain: Duration | None
    flush: Duration
    tombstones: Duration
    when_full: WhenFull
    hold_for: Iterable[str]
    uid: int
    gid: int
    mode: int
    rate: int
    burst: int
    memory: bool
    direct: bool
    compact: bool
    compress: bool
    drop: bool
    keep: bool
    hold_readers: bool


@dataclass(frozen=True)
class Topic:
    """A topic's settings, and what it holds now."""

    name: str
    partitions: int
    size: int
    retain: timedelta | None
    when_full: WhenFull
    max_record: int
    options: frozenset[str]
    uid: int
    gid: int
    mode: int
    records: int
    used: int
    dropped: int


@dataclass(frozen=True)
class Partition:
    """Its records have the offsets from start to before end."""

    index: int
    start: int
    end: int
    records: int
    used: int


@dataclass(frozen=True)
class Group:
    """A group's place in one partition."""

    name: str
    topic: str
    uid: int
    partition: int
    offset: int | None
    lag: int
    lost: int
    failed: int


@dataclass(frozen=True)
class Job:
    """One of a queue's unfinished jobs. The reason is why it last failed."""

    partition: int
    offset: int
    state: State
    attempts: int
    due: datetime | None
    reason: str


def encode(settings: Settings) -> tuple[dict[str, int], int, int, tuple[str, ...] | None]:
    numbers, switched, holds = {}, {True: 0, False: 0}, None
    given: dict[str, Any] = dict(settings)
    for name, value in given.items():
        if name in NUMBERS:
            numbers[NUMBERS[name]] = _convert.count(value, name)
        elif name == "retain" and value is None:
            numbers["retain_ms"] = 0
        elif name in DURATIONS:
            numbers[DURATIONS[name]] = _convert.milliseconds(value)
            if name == "retain" and not numbers["retain_ms"]:
                raise ValueError("retain must be above 0, or None for ever")
        elif name in SWITCHES:
            switched[bool(value)] |= SWITCHES[name]
        elif name == "when_full":
            numbers[name] = _convert.choice(value, name, WHEN_FULL)
        elif name == "hold_for":
            holds = (value,) if isinstance(value, str) else tuple(value)
        else:
            raise TypeError(f"a topic has no setting {name!r}, but {', '.join(Settings.__annotations__)}")
    return numbers, switched[True], switched[False], holds


def create(
    topic: str,
    *,
    preset: Literal["log", "ipc", "queue"] | None = None,
    exist_ok: bool = False,
    **settings: Unpack[Settings],
) -> None:
    """Make a topic. With exist_ok, one that exists is left.

    The settings mean what they do in weir-create(1):
      numbers: partitions, size, max_record, uid, gid, mode, rate, burst
      durations: retain, flush, tombstones
      switches: memory, direct, compact, compress, drop, keep, hold_readers
      when_full, and hold_for, a list of groups
    """
    try:
        _native.create(topic, preset, *encode(settings), False)
    except FileExistsError:
        if not exist_ok:
            raise


def alter(topic: str, *, discard: bool = False, **settings: Unpack[Settings]) -> None:
    """Change the settings that are named. One that would remove records needs discard."""
    with _convert.meaning(errno.ENOTEMPTY, "pass discard=True to allow it", added=True):
        _native.alter(topic, None, *encode(settings), discard)


def delete(topic: str) -> None:
    """Remove a topic, with its records."""
    _native.delete(topic)


def trim(topic: str, before: Position, *, partition: int | None = None) -> None:
    """Remove the records before an offset, a datetime or "latest", durably."""
    _native.trim(topic, _convert.partition_or_all(partition), *_convert.whence(before))


def compact(topic: str) -> None:
    """Compact all that a topic has now, and wait for that."""
    _native.compact(topic)


def topic_of(row: tuple[Any, ...]) -> Topic:
    name, count, size, retain_ms, when_full, max_record, flags, *rest = row
    retain = timedelta(milliseconds=retain_ms) if retain_ms else None
    options = frozenset(switch for switch, flag in SWITCHES.items() if flags & flag)
    return Topic(name, count, size, retain, WHEN_FULL[when_full], max_record, options, *rest)


def topics() -> list[Topic]:
    """Those that the caller may read."""
    return [topic_of(row) for row in _native.report(TOPICS, None)]


def describe(topic: str) -> Topic:
    """One that the caller may read."""
    return topic_of(_native.report(TOPICS, topic)[0])


def partitions(topic: str) -> list[Partition]:
    """A topic's, in order."""
    return [Partition(*row) for row in _native.report(PARTITIONS, topic)]


def groups(topic: str | None = None) -> list[Group]:
    """The caller's groups in one topic or in all, or for root everybody's."""
    return [
        Group(name, its_topic, uid, partition, None if offset == NO_OFFSET else offset, *rest)
        for name, its_topic, uid, partition, offset, *rest in _native.report(GROUPS, None)
        if topic in (None, its_topic)
    ]


def reset_group(topic: str, group: str, to: Position, *, partition: int | None = None) -> None:
    """Move a group that has no member, durably."""
    _native.reset_group(topic, group, _convert.partition_or_all(partition), *_convert.whence(to))


def delete_group(topic: str, group: str) -> None:
    """Forget a group's offsets in a topic."""
    with _convert.meaning(errno.ENOENT, f"no such topic, or it has no group {group!r}"):
        _native.delete_group(topic, group)


def selection(state: State, job: Job | None = None) -> tuple[int, int, int, int]:
    states = 1 << _convert.choice(job.state if job else state, "state", STATES)
    if not job:
        return states, 0, 0, 0
    return states, _native.JOBS_IN_PARTITION | _native.JOBS_AT_OFFSET, job.partition, job.offset


def jobs(topic: str, group: str, *, state: State = "failed") -> list[Job]:
    """A queue's jobs that are in this state."""
    rows = _native.jobs(topic, group, *selection(state))
    return [
        Job(
            partition,
            offset,
            state,
            attempts,
            _convert.moment(due) if due > 0 and state in ("waiting", "delayed") else None,
            reason.decode(errors="backslashreplace"),
        )
        for partition, offset, _, attempts, due, reason in rows
    ]


def retry_jobs(topic: str, group: str, job: Job | None = None, *, state: State = "failed") -> int:
    """Offer one job again now, with all its attempts, or all in the state. Gives how many."""
    return _native.retry_jobs(topic, group, *selection(state, job))


def discard_jobs(topic: str, group: str, job: Job | None = None, *, state: State = "failed") -> int:
    """Count one job as finished, or all in the state. Gives how many."""
    return _native.discard_jobs(topic, group, *selection(state, job))


def set_quota(uid: int, size: int, *, prefix: str | None = None, topics: int | None = None) -> None:
    """Let a user create topics of size bytes in all, whose names start with prefix."""
    if size <= 0 or topics == 0:
        raise ValueError("a quota's size and topics must be above 0")
    most = _convert.count(topics or 0, "topics", _convert.UINT32_MAX)
    user = _convert.count(uid, "uid", _convert.UINT32_MAX)
    _native.set_quota(user, _convert.count(size, "size"), prefix, most)


def remove_quota(uid: int) -> None:
    """The user keeps its topics."""
    _native.set_quota(_convert.count(uid, "uid", _convert.UINT32_MAX), 0, None, 0)
