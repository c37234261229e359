# SPDX-License-Identifier: MIT
"""The logging module's records as a topic's."""

import errno
import logging
import os
from contextlib import suppress
from datetime import UTC, datetime

from ._native import TOPIC_DROP
from ._producer import Producer

# The lowest level of each of syslog's severities.
SEVERITIES = [(logging.CRITICAL, "2"), (logging.ERROR, "3"), (logging.WARNING, "4"), (logging.INFO, "6")]
DEBUG = "7"
# What the event time and the headers' lengths take of a record, at most.
OVERHEAD = 96
FLUSH_SECONDS = 0.25
# The topic, its store or the module has gone, perhaps for a restart.
AWAY = {errno.ESHUTDOWN, errno.ENODEV, errno.ENOENT, errno.ENOPKG}


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def piece_length(data: bytes, most: int) -> int:
    """As much as fits, but for a UTF-8 character that would be cut."""
    length = min(len(data), most)
    while 1 < length < len(data) and data[length] & 0xC0 == 0x80:
        length -= 1
    return length


class Handler(logging.Handler):
    """Sends each log record to a topic, where `weir logs` finds it.

    On a topic with the "log" preset it never blocks: what finds no room is dropped, and the topic
    says how much. So it does for records from while weir was stopped. It works across a fork.

    The value is the formatted message, with any traceback. The headers are severity, level, logger,
    and with an exception, exception.type.
    """

    def __init__(self, topic: str, level: int | str = logging.NOTSET) -> None:
        self.topic = topic
        self._producer = Producer(topic, acks="none")
        self._pid = os.getpid()
        self._missed = 0
        super().__init__(level)

    def _current_producer(self) -> Producer:
        if self._pid != os.getpid():
            self._producer._close_now()
            self._pid, self._missed = os.getpid(), 0
        if self._producer.closed:
            self._producer = Producer(self.topic, acks="none")
        if self._missed:
            text = f"weir: dropped {self._missed} records: the topic was unavailable"
            headers = {"weir.dropped": str(self._missed), "weir.cause": "unavailable"}
            self._producer.send(text.encode(), headers=headers)
            self._missed = 0
        return self._producer

    def _send(self, record: logging.LogRecord, data: bytes) -> None:
        producer = self._current_producer()
        severity = next((digit for least, digit in SEVERITIES if record.levelno >= least), DEBUG)
        texts = {"severity": severity, "level": record.levelname, "logger": str(record.name)}
        if record.exc_info and record.exc_info[0]:
            texts["exception.type"] = record.exc_info[0].__qualname__
        headers = {name: encode(text) for name, text in texts.items()}
        taken = OVERHEAD + sum(len(name) + len(value) for name, value in headers.items())
        room = max(producer.max_record - taken, 1)
        # One partition keeps this process's lines, and their pieces, in order.
        partition = self._pid % producer.partitions
        time = datetime.fromtimestamp(record.created, UTC)
        while True:
            length = piece_length(data, room)
            piece, data = data[:length], data[length:]
            producer.send(
                piece, headers=headers, partition=partition, event_time=time, continued=bool(data)
            )
            if not data:
                return

    def emit(self, record: logging.LogRecord) -> None:
        try:
            data = encode(self.format(record))
            # The store may be back already, so a handle that has ended is worth one more try.
            for last_try in self._producer.closed, True:
                try:
                    return self._send(record, data)
                except OSError as error:
                    # The kernel counts what a topic drops, and stores a notice.
                    if error.errno == errno.ENOBUFS and self._producer._describe()[3] & TOPIC_DROP:
                        return None
                    if error.errno not in AWAY:
                        raise
                    with suppress(OSError):
                        self._producer._close_now()
                    if last_try:
                        self._missed += 1
                        return None
        except Exception:  # noqa: BLE001 (as every handler does)
            self.handleError(record)

    def flush(self) -> None:
        """Wait a moment for the records so far to be readable."""
        with suppress(OSError, ValueError):
            self._producer.flush(FLUSH_SECONDS)

    def close(self) -> None:
        with suppress(OSError):
            self._producer._close_now()
        super().close()
