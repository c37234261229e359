# SPDX-License-Identifier: GPL-2.0
"""Processes, threads, signals and event loops."""

import asyncio
import multiprocessing
import operator
import os
import pickle
import select
import signal
import threading

import pytest
import weir

SMALL = {"size": 512 << 10, "max_record": 2048}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_takes_an_end(method):
    reading, writing = weir.pair()
    # Only what a new interpreter can import may be a spawned child's target.
    code = "import weir; weir.Producer(end).send(b'hello')"
    context = multiprocessing.get_context(method)
    child = context.Process(target=operator.call, args=(exec, code, {"end": writing}))
    child.start()
    writing.close()
    with reading, weir.Consumer(reading) as consumer:
        assert [record.value for record in consumer] == [b"hello"]
    child.join()
    assert child.exitcode == 0


def test_a_handle_raises_in_another_process(topic, fork):
    name = topic(b"a", b"b")
    with weir.Producer(name) as producer, weir.Consumer(name, group="g") as consumer:
        consumer.poll()
        idle = weir.Consumer(name)

        def use():
            with pytest.raises(PermissionError):
                idle.poll()
            for call in lambda: producer.send(b"x"), producer.flush, consumer.poll, consumer.commit:
                with pytest.raises(PermissionError):
                    call()
            producer.close()
            consumer.close()

        assert fork(use)() == 0
        producer.send(b"c")
        assert [consumer.poll().value, consumer.poll().value] == [b"b", b"c"]
        with pytest.raises(TypeError, match="one process"):
            pickle.dumps(producer)


def test_ctrl_c_ends_every_wait(topic):
    reading, writing = weir.pair(**SMALL)
    with reading, writing, weir.Producer(writing) as producer, weir.Consumer(topic()) as consumer:
        with pytest.raises(TimeoutError):
            while True:
                producer.send(bytes(1000), timeout=1)
        with pytest.raises(BlockingIOError):
            producer.send(bytes(1000), timeout=0)
        for wait in consumer.poll, lambda: list(consumer), lambda: producer.send(bytes(1000)):
            # The timer's thread can run only if the wait has released the GIL.
            timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                wait()
            timer.join()


@pytest.mark.parametrize("trusted", [True, False])
def test_threads_share_a_producer(trusted):
    reading, writing = weir.pair(**SMALL, trusted=trusted)
    with reading, writing, weir.Producer(writing) as producer, weir.Consumer(reading) as consumer:

        def send(number):
            for count in range(1000):
                producer.send(b"%d %d " % (number, count) + bytes(500))

        threads = [threading.Thread(target=send, args=[number]) for number in range(4)]
        for thread in threads:
            thread.start()
        seen = [0] * 4
        for _ in range(4000):
            number, count = map(int, consumer.poll(30).value.split()[:2])
            assert count == seen[number]
            seen[number] += 1
        for thread in threads:
            thread.join()


def test_a_second_thread_may_close_a_consumer_but_not_read_it(topic):
    consumer, got = weir.Consumer(topic(b"a"), group="g"), []
    first = threading.Event()

    def loop():
        for record in consumer:
            got.append(record.value)
            first.set()

    thread = threading.Thread(target=loop)
    thread.start()
    first.wait()
    with pytest.raises(RuntimeError):
        consumer.poll(0)
    consumer.close()
    thread.join()
    assert got == [b"a"]


def test_a_thread_that_died_has_not_finished_its_record(topic):
    consumer, raised = weir.Consumer(topic(b"a", b"b"), group="g"), []

    def poll():
        try:
            consumer.poll()
        except RuntimeError as error:
            raised.append(error)

    for _ in range(2):
        (thread := threading.Thread(target=poll)).start()
        thread.join()
    assert len(raised) == 1


def test_a_loop_reads_several_pairs_to_their_ends():
    pairs = [weir.pair() for _ in range(2)]
    with pairs[0][0] as first, pairs[1][0] as second, weir.Consumer(first, second) as consumer:
        pairs[0][1].close()
        assert consumer.poll(0.05) is None
        with pairs[1][1] as writing, weir.Producer(writing) as producer:
            producer.send(b"late")
        assert [record.value for record in consumer] == [b"late"]


def test_a_transaction_takes_no_other_tasks_send(topic):
    async def main(producer):
        other = asyncio.create_task(producer.send_async(b"other"))
        with producer.transaction(), pytest.raises(RuntimeError, match="task"):
            await other

    with weir.Producer(topic()) as producer:
        asyncio.run(main(producer))


def test_two_tasks_cannot_loop_over_one_member(topic):
    async def first_value(consumer):
        async for record in consumer:
            return record.value

    async def main(consumer):
        async for _ in consumer:
            with pytest.raises(RuntimeError, match="another task"):
                await asyncio.create_task(first_value(consumer))
            break
        assert await asyncio.create_task(first_value(consumer)) == b"a"

    name = topic()
    with weir.Producer(name) as producer:
        producer.send(b"a")
    with weir.Consumer(name, group="g") as consumer:
        asyncio.run(main(consumer))


def test_fileno_serves_any_loop(topic):
    name = topic()
    with weir.Consumer(name) as consumer, weir.Producer(name) as producer:
        consumer.fileno()
        assert consumer.poll(0) is None and select.select([consumer], [], [], 0)[0] == []
        producer.send(b"a")
        assert select.select([consumer], [], [], 30)[0] and consumer.poll(0).value == b"a"


@pytest.mark.parametrize("trusted", [True, False])
def test_asyncio_needs_no_thread(trusted):
    reading, writing = weir.pair(**SMALL, trusted=trusted)
    values = [b"%1000d" % number for number in range(3000)]

    async def send():
        with writing:
            async with weir.Producer(writing) as producer:
                for value in values:
                    await producer.send_async(value)

    async def main():
        async with weir.Consumer(reading) as consumer:
            assert await consumer.poll_async(0.01) is None
            waiting = asyncio.create_task(consumer.poll_async())
            await asyncio.sleep(0.01)
            waiting.cancel()
            sender = asyncio.create_task(send())
            assert [record.value async for record in consumer] == values
            await sender
        assert threading.active_count() == 1

    with reading:
        asyncio.run(main())
