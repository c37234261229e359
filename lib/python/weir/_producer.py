# SPDX-License-Identifier: MIT
"""Producers and their transactions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Literal, NoReturn, Self, TypedDict, Unpack

from . import _convert, _native
from ._convert import Duration, TopicLike

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from ._waiting import Watch

ACKS = ["none", "appended", "synced", "replicated"]

# The transactions that this task is inside, as are the tasks that it starts.
entered: ContextVar[tuple[object, ...]] = ContextVar("entered", default=())


class Fields(TypedDict, total=False):
    """What send() takes beside the value."""

    key: "ReadableBuffer | str | None"
    headers: "Mapping[str, ReadableBuffer | str | None] | Iterable[tuple[str, bytes | str | None]] | None"
    topic: str | None
    partition: int | None
    event_time: datetime | None
    delay: Duration | None
    at: datetime | None
    sequence: int | None
    continued: bool


class Transaction:
    """The sends of a `with producer.transaction()` block, and the input that they come from."""

    def __init__(self, producer: "Producer") -> None:
        self._producer = producer

    def consume(self, consumer: _native.Consumer, record: _native.Record) -> None:
        """Have the commit finish a member's or a worker's record too. An abort gives it again."""
        self._producer._consume(consumer, record)


class Producer(_native.Producer):
    """Sends records to a topic, or to the writing end of a pair. Threads may share one.

    acks says what flush() and close() wait for: that records are "appended", and so can be read;
    "synced" to the disk; or "replicated". With "none" a topic that drops may do so, and a send that
    it drops raises OSError.

    A producer with a name commits each send, and shuts out whoever had that name before. A send
    whose sequence is not above self.sequence then raises OSError with EALREADY.
    """

    _transaction: object = None

    def __init__(
        self,
        topic: TopicLike,
        *,
        acks: Literal["none", "appended", "synced", "replicated"] = "appended",
        linger: Duration = 0.005,
        name: str | None = None,
    ) -> None:
        self._watch: Watch | None = None
        linger_us = min(max(1000 * _convert.milliseconds(linger), 1), _convert.UINT32_MAX)
        self._open(_convert.node(topic), _convert.choice(acks, "acks", ACKS), linger_us, name)

    @property
    def partitions(self) -> int:
        """How many its first topic has."""
        return self._describe()[0]

    @property
    def max_record(self) -> int:
        """The most bytes that a record's value, key and headers may have in its first topic."""
        return self._describe()[1]

    @property
    def sequence(self) -> int:
        """The last that its name has committed, in this process or any before; at first 0."""
        return self._describe()[2]

    @contextmanager
    def reserve(
        self, size: int, *, timeout: Duration | None = None, **fields: Unpack[Fields]
    ) -> Iterator[memoryview]:
        """Give bytes to fill, and send them at the end of the block, unless that raises.

        On a direct topic they are the topic's own, so fill all of them, and quickly: other
        producers wait. A view or array that outlives the block becomes a private copy.
        """
        view = self._reserve(size, timeout=timeout, **fields)
        filled = False
        try:
            yield view
            filled = True
        finally:
            with suppress(BufferError):
                view.release()
            if filled or not self.closed:
                self._finish_reserved(filled)

    @contextmanager
    def transaction(self, *, timeout: Duration | None = None) -> Iterator[Transaction]:
        """Store all the sends of the block durably, or if it raises, none.

        They may go to several topics. The commit waits for the disk, and up to timeout for room.
        """
        try:
            self._begin()
        except BlockingIOError:
            self.flush()
            self._begin()
        outer = entered.get()
        try:
            self._transaction = object()
            entered.set((*outer, self._transaction))
            yield Transaction(self)
            self._commit(timeout)
        except BaseException:
            self._abort()
            raise
        finally:
            entered.set(outer)

    def _check_task(self) -> None:
        if self._transaction not in entered.get():
            raise RuntimeError("another thread or task has a transaction open")

    async def send_async(
        self,
        value: "ReadableBuffer | None",
        *,
        timeout: Duration | None = None,
        **fields: Unpack[Fields],
    ) -> None:
        """As send(), but other tasks run while there is no room."""
        headers = fields.get("headers")
        if headers is not None and not isinstance(headers, Mapping):
            fields["headers"] = tuple(headers)
        with suppress(BlockingIOError):
            return self.send(value, timeout=0, **fields)
        from . import _waiting

        watch = self._watch = self._watch or _waiting.Watch(writable=True)

        async def keep_trying() -> None:
            while True:
                await watch.wait(self.fileno())
                with suppress(BlockingIOError):
                    return self.send(value, timeout=0, **fields)

        await _waiting.within(timeout, keep_trying())

    async def flush_async(self, timeout: Duration | None = None) -> None:
        """As flush(), but other tasks run meanwhile."""
        from . import _waiting

        await _waiting.within(timeout, _waiting.retry(lambda: self.flush(0)))

    def close(self, timeout: Duration | None = None) -> None:
        """Flush, and close whether that raises or not. An open transaction is aborted."""
        try:
            if not self.closed and self._is_ours():
                self.flush(timeout)
        finally:
            self._close_now()

    def _is_ours(self) -> bool:
        try:
            self.fileno()
        except PermissionError:
            return False
        return True

    def _close_now(self) -> None:
        if self._watch and not self.closed and self._is_ours():
            self._watch.end()
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # After an exception, perhaps a Ctrl-C during a wait, the kernel stores the rest by itself.
        if kind:
            with suppress(OSError):
                self._close_now()
        else:
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if not kind and not self.closed:
                await self.flush_async()
        finally:
            with suppress(OSError):
                self._close_now()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a producer serves one process; pass its topic's name or end instead")
