# SPDX-License-Identifier: GPL-2.0
"""Zero-copy views never change, and no use of them can crash the interpreter."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import weir

SIZE = 100_000


def is_shared(array):
    """Is it in a file's pages, and so the topic's own?"""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, inode, *_ = line.split()
        start, end = (int(part, 16) for part in span.split("-"))
        if start <= array.ctypes.data < end:
            return inode != "0"
    raise AssertionError("it is not mapped")


def go_round(producer, consumer):
    """Have every segment used again."""
    for _ in range(40):
        producer.send(b"\xff" * SIZE)
        producer.flush()
        consumer.poll()


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("event", ["poll", "commit", "close", "del", "seek"])
def test_a_view_becomes_a_copy(topic, direct, event):
    name = topic(b"\7" * SIZE, size=1 << 20, max_record=SIZE, memory=True, direct=direct)
    consumer = weir.Consumer(name, group="g", zero_copy=True)
    # This keeps the pointer, and gives the export back at once.
    array = np.ndarray(SIZE, np.uint8, buffer=consumer.poll().view())
    address = array.ctypes.data
    assert is_shared(array) and not array.flags.writeable
    if event == "del":
        del consumer
    else:
        getattr(consumer, event)(*[0] * (event in ("poll", "seek")))
    assert array.ctypes.data == address and not is_shared(array)
    with weir.Producer(name) as producer, weir.Consumer(name, start="latest") as other:
        go_round(producer, other)
    assert (array == 7).all()


def test_a_child_keeps_its_view(fork):
    reading, writing = weir.pair(size=1 << 20, max_record=SIZE)
    with (
        reading,
        writing,
        weir.Producer(writing) as producer,
        weir.Consumer(reading, zero_copy=True) as consumer,
    ):
        producer.send(b"\7" * SIZE)
        array = np.ndarray(SIZE, np.uint8, buffer=consumer.poll().view())
        assert is_shared(array)
        wait, go = os.pipe()

        def check_later():
            os.read(wait, 1)
            assert (array == 7).all()

        child = fork(check_later)
        go_round(producer, consumer)
        os.write(go, b"x")
        assert child() == 0


def test_a_fork_in_the_middle_of_a_reservation(topic, fork):
    name = topic(memory=True, direct=True)
    with weir.Producer(name) as producer:
        reservation = producer.reserve(SIZE)
        array = np.ndarray(SIZE, np.uint8, buffer=reservation.__enter__())
        array[:] = 1

        def leave():
            assert (array == 1).all()
            array[:] = 2
            with pytest.raises(PermissionError):
                reservation.__exit__(None, None, None)

        assert fork(leave)() == 0 and is_shared(array)
        reservation.__exit__(None, None, None)
    assert weir.Consumer(name).poll().value == b"\1" * SIZE


def test_a_value_that_was_not_taken_in_time_raises(topic):
    with weir.Consumer(topic(bytes(SIZE)), zero_copy=True) as consumer:
        record = consumer.poll()
    with pytest.raises(ValueError, match="before the next"):
        record.view()


@pytest.mark.parametrize("direct", [True, False])
def test_a_record_is_filled_in_place(topic, direct):
    name = topic(memory=True, direct=direct)
    with weir.Producer(name) as producer:
        with producer.reserve(8 * SIZE, key="k") as room:
            array = np.ndarray(SIZE, np.int64, buffer=room)
            array[:] = np.arange(SIZE)
            assert not direct or is_shared(array)
        array[:] = -1
        with pytest.raises(KeyError), producer.reserve(SIZE) as room:
            raise KeyError
        producer.send(np.arange(10, dtype=np.uint8)[::2])
        with pytest.raises(TypeError):
            producer.send(np.array([object()]))
    filled, strided = weir.Consumer(name, to_end=True)
    assert filled.key == b"k" and (np.frombuffer(filled.value, np.int64) == np.arange(SIZE)).all()
    assert strided.value == bytes([0, 2, 4, 6, 8])


def test_code_that_runs_in_the_middle_of_a_call(topic):
    name = topic(memory=True, direct=True)

    class Closes:
        def __index__(self):
            producer.close()
            return 0

        def items(self):
            producer.close()
            return []

    for fields in {"partition": Closes()}, {"headers": Closes()}:
        producer = weir.Producer(name)
        with pytest.raises(ValueError, match="closed"):
            producer.send(b"x", **fields)
    producer = weir.Producer(name)
    with pytest.raises(ValueError, match="closed"), producer.reserve(SIZE) as room:
        array = np.ndarray(SIZE, np.uint8, buffer=room)
        producer.close()
    array[:] = 1
    for kind in weir.Producer, weir.Consumer:
        unopened = kind.__new__(kind)
        with pytest.raises(ValueError):
            unopened.fileno()
    with pytest.raises(TypeError):
        weir.Record()


def test_no_reference_descriptor_or_mapping_leaks(topic):
    name, large = topic(memory=True, compact=True, size=32 << 20), bytes(20_000)
    key, headers = b"a key", {"name": b"value"}

    def use_everything():
        with weir.Producer(name) as producer:
            consumer = weir.Consumer(name, start="latest", zero_copy=True, where="name <> ''")
            producer.send(large, key=key, headers=headers)
            with producer.transaction(), producer.reserve(10, key=key, headers=headers) as room:
                room[0] = 1
            for wrong in {"key": 1}, {"key": key, "headers": {"a": 1}}, {"key": key, "topic": "no"}:
                with suppress(TypeError, OSError):
                    producer.send(large, **wrong)
        for record in consumer.poll(), consumer.poll():
            assert record.view() and record.headers and record.sender and record.time
        assert weir.get(name, key) and weir.describe(name) and weir.partitions(name)

    def counts():
        gc.collect()
        sys._clear_type_cache()
        objects = name, large, key, headers, headers["name"], weir.Record, weir.Producer
        mappings = Path("/proc/self/maps").read_text().count("deleted")
        return [*map(sys.getrefcount, objects), len(os.listdir("/proc/self/fd")), mappings]

    for _ in range(10):
        use_everything()
    before, blocks, nones = counts(), sys.getallocatedblocks(), sys.getrefcount(None)
    for _ in range(100):
        use_everything()
    assert counts() == before
    # One object lost in each round would be a hundred. The interpreter's caches make a few.
    assert sys.getallocatedblocks() - blocks < 50
    assert abs(sys.getrefcount(None) - nones) < 50
