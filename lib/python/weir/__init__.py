# SPDX-License-Identifier: MIT
"""Kafka's model of a log, between the processes of one Linux host and with no broker.

    with weir.Producer("orders") as producer:
        producer.send(b"paid", key=b"o-17")

    with weir.Consumer("orders", group="billing", to_end=True) as consumer:
        for record in consumer:
            print(record.value, record.sender.uid)

A duration is a timedelta or seconds. A failure is the OSError of its errno.
"""

import os

from . import _native
from ._admin import (
    Group,
    Job,
    Partition,
    Topic,
    alter,
    compact,
    create,
    delete,
    delete_group,
    describe,
    discard_jobs,
    groups,
    jobs,
    partitions,
    remove_quota,
    reset_group,
    retry_jobs,
    set_quota,
    topics,
    trim,
)
from ._consumer import Consumer, get
from ._convert import RecordsLost, Sender
from ._logging import Handler
from ._native import Record
from ._pair import End, pair
from ._producer import Producer, Transaction
from ._worker import Reject, Worker

__all__ = [
    "Consumer",
    "End",
    "Group",
    "Handler",
    "Job",
    "Partition",
    "Producer",
    "Record",
    "RecordsLost",
    "Reject",
    "Sender",
    "Topic",
    "Transaction",
    "Worker",
    "alter",
    "compact",
    "create",
    "delete",
    "delete_group",
    "describe",
    "discard_jobs",
    "get",
    "groups",
    "jobs",
    "pair",
    "partitions",
    "remove_quota",
    "reset_group",
    "retry_jobs",
    "set_quota",
    "topics",
    "trim",
]
__version__: str = _native.VERSION

# The parent goes on to give the pages back, and the child's views must not change then.
os.register_at_fork(before=_native.before_fork, after_in_parent=_native.after_fork)
