# SPDX-License-Identifier: GPL-2.0
"""Sending and reading, groups, transactions and administration."""

import errno
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest
import weir

DIGITS = [b"%d" % number for number in range(10)]


def read(*topics, **options):
    with weir.Consumer(*topics, to_end=True, **options) as consumer:
        return [record.value for record in consumer]


def test_a_record_keeps_its_fields(topic):
    name, when = topic(partitions=3), datetime(2020, 1, 2, 3, 4, 5, 6, UTC)
    with weir.Producer(name, acks="synced") as producer:
        headers = [("a", b"1"), ("a", "2"), ("none", None)]
        producer.send(bytearray(b"v"), key="é", headers=headers, partition=2, event_time=when)
    (record,) = weir.Consumer(name, to_end=True)
    assert (record.topic, record.partition, record.offset) == (name, 2, 0)
    assert (type(record.value), record.value, record.key) == (bytes, b"v", "é".encode())
    assert record.headers == {"a": b"2", "none": None} and len(record.header_items) == 3
    assert record.event_time == when
    assert abs(record.time - datetime.now(UTC)) < timedelta(minutes=5)
    assert (record.sender.pid, record.sender.uid, record.sender.attested) == (os.getpid(), 0, True)


def test_errors_are_the_right_oserror(topic, fork):
    with pytest.raises(FileNotFoundError, match="absent"):
        weir.Producer("absent")
    name = topic(max_record=1024, mode=0o600)
    with pytest.raises(FileExistsError):
        weir.create(name, size=8 << 20)
    with weir.Producer(name) as producer:
        with pytest.raises(OSError) as caught:
            producer.send(bytes(2000))
        assert caught.value.errno == errno.EMSGSIZE
        for value, fields in ("text", {}), (1, {}), (b"", {"headers": [1]}), (b"", {"kye": b""}):
            with pytest.raises(TypeError):
                producer.send(value, **fields)
    with pytest.raises(ValueError, match="closed"):
        producer.send(b"")
    with pytest.raises(ValueError, match="column"):
        weir.Consumer(name, where="a = = 1")

    def as_stranger():
        os.setgid(1234)
        os.setuid(1234)
        with pytest.raises(PermissionError):
            weir.Consumer(name)

    assert fork(as_stranger)() == 0


def test_where_it_starts_and_filters(topic):
    name = topic(*DIGITS[:5])
    then = datetime.now(UTC) + timedelta(milliseconds=20)
    assert weir.Consumer(name, start="latest").poll(timedelta(milliseconds=40)) is None
    with weir.Producer(name) as producer:
        for value in DIGITS[5:]:
            producer.send(value, headers={"n": value})
    assert read(name, start=7) == read(name, start=-3) == DIGITS[7:]
    assert read(name, start=then) == DIGITS[5:]
    assert read(name, where="n > 7") == DIGITS[8:]
    with weir.Consumer(name, to_end=True) as consumer:
        consumer.poll()
        consumer.seek(9)
        assert consumer.poll().value == b"9"
        with pytest.raises(EOFError):
            consumer.poll()


def test_a_loop_commits_only_what_it_finished(topic, fork):
    name = topic(*DIGITS)
    with weir.Consumer(name, group="g") as consumer:
        for record in consumer:
            if record.value == b"2":
                break
        assert next(iter(consumer)).value == b"2"
    with pytest.raises(KeyError), weir.Consumer(name, group="g") as consumer:
        for record in consumer:
            assert record.value >= b"2"
            if record.value == b"4":
                raise KeyError

    def die_at_six():
        for record in weir.Consumer(name, group="g"):
            assert record.value >= b"4"
            if record.value == b"6":
                os.kill(os.getpid(), signal.SIGKILL)

    assert fork(die_at_six)() == -signal.SIGKILL
    assert read(name, group="g") == DIGITS[6:]
    assert read(name, group="g") == []
    assert [(group.name, group.offset, group.lag) for group in weir.groups(name)] == [("g", 10, 0)]


def test_commits_by_hand(topic):
    name = topic(*DIGITS)
    assert read(name, group="g", auto_commit=False) == DIGITS
    with weir.Consumer(name, group="g", auto_commit=False) as consumer:
        taken = [consumer.poll() for _ in range(5)]
        consumer.commit(taken[1])
    with weir.Consumer(name, group="g", auto_commit=False) as consumer:
        assert consumer.poll().value == b"2"
        consumer.commit(sync=True)
    assert read(name, group="g") == DIGITS[3:]
    weir.reset_group(name, "g", 8)
    assert read(name, group="g") == DIGITS[8:]


def test_what_was_sent_outlives_a_kill(topic, fork):
    name = topic()

    def send_and_die():
        producer = weir.Producer(name, linger=60)
        for value in DIGITS:
            producer.send(value)
        os.kill(os.getpid(), signal.SIGKILL)

    assert fork(send_and_die)() == -signal.SIGKILL
    with weir.Consumer(name) as consumer:
        assert [consumer.poll(30).value for _ in DIGITS] == DIGITS


def test_a_loss_is_raised_and_the_loop_can_go_on(topic):
    name = topic(b"first", size=512 << 10)
    with weir.Consumer(name, group="g", to_end=True) as consumer:
        list(consumer)
    with weir.Producer(name) as producer:
        for _ in range(2000):
            producer.send(bytes(1000))
    with weir.Consumer(name, group="g", to_end=True) as consumer:
        with pytest.raises(weir.RecordsLost) as caught:
            list(consumer)
        assert (caught.value.cause, caught.value.first) == ("overrun", 1)
        assert caught.value.count + len(list(consumer)) == 2000


def test_a_transaction_takes_its_input_or_nothing(topic):
    source, left, right = topic(*DIGITS[:3]), topic(), topic()
    failed = False
    with (
        weir.Consumer(source, group="g", auto_commit=False, to_end=True) as consumer,
        weir.Producer(left) as producer,
    ):
        for record in consumer:
            try:
                with producer.transaction() as transaction:
                    transaction.consume(consumer, record)
                    producer.send(record.value)
                    producer.send(record.value, topic=right)
                    if record.value == b"1" and not failed:
                        raise KeyError
            except KeyError:
                failed = True
    assert failed and read(left) == read(right) == DIGITS[:3]
    assert read(source, group="g") == []
    with (
        weir.Consumer(source, group="automatic") as consumer,
        weir.Producer(left) as producer,
        pytest.raises(ValueError, match="auto_commit"),
        producer.transaction() as transaction,
    ):
        transaction.consume(consumer, consumer.poll())


def test_a_named_producer_waits_for_room(topic):
    name = topic(size=512 << 10, max_record=20_000, when_full="block", hold_for="g")
    with weir.Producer(name, name="filler") as producer, pytest.raises(TimeoutError):
        while True:
            producer.send(bytes(20_000), timeout=1)


def test_a_name_makes_a_repeat_harmless(topic):
    name = topic()
    with weir.Producer(name, name="importer") as producer:
        producer.send(b"a", sequence=1)
    with weir.Producer(name, name="importer") as producer:
        assert producer.sequence == 1
        with pytest.raises(BlockingIOError) as caught:
            producer.send(b"a", sequence=1)
        assert caught.value.errno == errno.EALREADY
    assert read(name) == [b"a"]


def test_get_and_tombstones(topic):
    name = topic(compact=True)
    with weir.Producer(name) as producer:
        for key, value in ("a", b"1"), ("a", b"2"), ("b", b"3"), ("b", None):
            producer.send(value, key=key)
    assert weir.get(name, "a").value == b"2"
    assert weir.get(name, "b") is None and weir.get(name, b"c") is None
    weir.compact(name)
    assert read(name) == [b"2", None]


def test_administration(topic):
    name = topic(*DIGITS, retain=timedelta(days=2), mode=0o640)
    weir.create(name, size=8 << 20, exist_ok=True)
    weir.alter(name, partitions=2, size=16 << 20, when_full="block", hold_for=["g"])
    described = weir.describe(name)
    assert (described.partitions, described.when_full, described.mode) == (2, "block", 0o640)
    assert (described.retain, described.records) == (timedelta(days=2), 10)
    weir.trim(name, 4, partition=0)
    assert [(part.start, part.end) for part in weir.partitions(name)] == [(4, 10), (0, 0)]
    with pytest.raises(OSError, match="partitions"):
        weir.alter(name, partitions=1)
    with pytest.raises(TypeError, match="sise"):
        weir.alter(name, sise=1)
    weir.delete(name)
    assert weir.topics() == []


def test_a_quota_lets_a_user_create(fork):
    def create():
        os.setuid(1234)
        weir.create("mine.a", size=1 << 20)

    weir.set_quota(1234, 64 << 20, prefix="mine.")
    assert fork(create)() == 0
    weir.remove_quota(1234)
    assert weir.describe("mine.a").uid == 1234
