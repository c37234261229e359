# SPDX-License-Identifier: GPL-2.0
"""Kafka's record batches, for the tests to make and to read."""

import struct

from crc32c import crc32c
from wire import Message, Reader, varint

START = struct.Struct(">qiibI")
CHECKED = struct.Struct(">hiqqqhii")
CHECKED_FIELDS = ["attributes", "last_offset_delta", "base_timestamp", "max_timestamp", "producer_id", "producer_epoch", "base_sequence", "count"]
LOG_APPEND_TIME = 8
# 2020-09-13, in milliseconds.
SOME_TIME = 1_600_000_000_000


def zigzag(value):
    return varint(value << 1 ^ value >> 63)


def sized(data):
    return zigzag(-1) if data is None else zigzag(len(data)) + data


def record(value, key=None, headers=(), timestamp=SOME_TIME):
    return Message(value=value, key=key, headers=list(headers), timestamp=timestamp)


def encode_record(item, delta, base_timestamp):
    body = b"\0" + zigzag(item.timestamp - base_timestamp) + zigzag(delta)
    body += sized(item.key) + sized(item.value) + zigzag(len(item.headers))
    return sized(body + b"".join(sized(name) + sized(value) for name, value in item.headers))


def batch(records, compress=bytes, base_offset=0, magic=2, **header):
    """@records are from record(), or bare values. @header overrides CHECKED_FIELDS."""
    records = [item if isinstance(item, dict) else record(item) for item in records]
    times = [item.timestamp for item in records] or [-1]
    usual = (0, len(records) - 1, times[0], max(times), -1, -1, -1, len(records))
    header = dict(zip(CHECKED_FIELDS, usual), **header)
    body = b"".join(encode_record(item, i, times[0]) for i, item in enumerate(records))
    checked = CHECKED.pack(*header.values()) + compress(body)
    return START.pack(base_offset, len(checked) + 9, -1, magic, crc32c(checked)) + checked


def take_zigzag(reader):
    value = reader.varint()
    return value >> 1 ^ -(value & 1)


def take_sized(reader):
    length = take_zigzag(reader)
    return None if length < 0 else reader.take(length)


def take_record(reader, header):
    reader = Reader(take_sized(reader))
    reader.take(1)
    item = Message(timestamp=header.base_timestamp + take_zigzag(reader))
    if header.attributes & LOG_APPEND_TIME:
        item["timestamp"] = header.max_timestamp
    item["offset"] = header.base_offset + take_zigzag(reader)
    item.update(key=take_sized(reader), value=take_sized(reader))
    item["headers"] = [(take_sized(reader), take_sized(reader)) for _ in range(take_zigzag(reader))]
    assert reader.is_done()
    return item


def read_batches(data, decompress=lambda codec, body: body):
    """Each has its header's fields, and "records". A last one that is cut short is left out."""
    reader, batches = Reader(data or b""), []
    while len(reader.data) - reader.at >= START.size:
        base_offset, length, leader_epoch, magic, crc = START.unpack(reader.take(START.size))
        if length - 9 > len(reader.data) - reader.at:
            break
        checked = reader.take(length - 9)
        assert (magic, crc) == (2, crc32c(checked))
        header = Message(zip(CHECKED_FIELDS, CHECKED.unpack_from(checked)))
        header.update(base_offset=base_offset, leader_epoch=leader_epoch)
        body = Reader(decompress(header.attributes & 7, checked[CHECKED.size :]))
        header["records"] = [take_record(body, header) for _ in range(header.count)]
        assert body.is_done()
        batches.append(header)
    return batches


def read_records(data):
    return [item for each in read_batches(data) for item in each.records]
