# SPDX-License-Identifier: GPL-2.0
"""Workers, and the logging handler."""

import asyncio
import json
import logging
import os
import signal
from datetime import timedelta

import pytest
import tap
import weir


def test_an_exception_retries_and_then_keeps_the_traceback(topic):
    name, runs = topic(b"good", b"flaky", b"bad", b"hopeless", preset="queue"), []

    def handle(job):
        runs.append(job.value)
        if job.value == b"hopeless":
            raise weir.Reject("no such order")
        if job.value == b"bad" or (job.value == b"flaky" and job.deliveries == 1):
            raise KeyError("missing")

    with weir.Worker(name, group="g", attempts=3, backoff=0.01, to_end=True) as worker:
        worker.run(handle)
    assert [runs.count(value) for value in (b"good", b"flaky", b"bad", b"hopeless")] == [1, 2, 3, 1]
    bad, hopeless = weir.jobs(name, "g")
    assert (bad.offset, bad.attempts, hopeless.offset) == (2, 3, 3)
    tap.has(bad.reason, "Traceback", "in handle", "KeyError: 'missing'")
    assert weir.discard_jobs(name, "g", hopeless) == weir.retry_jobs(name, "g") == 1
    with weir.Worker(name, group="g", attempts=3, backoff=0.01, to_end=True) as worker:
        worker.run(lambda job: runs.append(job.offset))
    assert runs[-1] == 2 and weir.jobs(name, "g") == []


def test_a_killed_or_interrupted_worker_loses_no_job(topic, fork):
    name, done = topic(b"job", preset="queue"), []

    def die():
        weir.Worker(name, group="g").run(lambda job: os.kill(os.getpid(), signal.SIGKILL))

    async def handle(job):
        done.append((job.value, job.deliveries))

    assert fork(die)() == -signal.SIGKILL
    with weir.Worker(name, group="g", to_end=True) as worker:
        with pytest.raises(KeyboardInterrupt):
            worker.run(lambda job: signal.raise_signal(signal.SIGINT))
        with pytest.raises(TypeError, match="run_async"):
            worker.run(handle)
        asyncio.run(worker.run_async(handle))
    assert done == [(b"job", 2)]


def test_the_wrong_kind_of_function_fails_no_job(topic):
    async def yields(job):
        yield job

    name, done = topic(preset="queue"), []
    with weir.Producer(name) as producer:
        producer.send(b"a")
        producer.send(b"b")
    with weir.Worker(name, group="g", to_end=True) as worker:
        with pytest.raises(TypeError):
            worker.run(yields)
        with pytest.raises(TypeError):
            asyncio.run(worker.run_async(yields))
        with pytest.raises(TypeError, match="not NoneType"):
            worker.run(None)
        with pytest.raises(TypeError, match=r"use run\(\)"):
            asyncio.run(worker.run_async(done.append))
        worker.run(done.append)
    assert [(job.value, job.deliveries) for job in done] == [(b"a", 1), (b"b", 1)]


def test_mistakes_are_named(topic):
    name = topic()
    with weir.Producer(name) as producer:
        producer.send(b"a")
    for kind, words, call in [
        (TypeError, "timedelta or seconds", lambda: weir.alter(name, retain="7d")),
        (TypeError, "size must be an int", lambda: weir.alter(name, size="16M")),
        (TypeError, "'owner', but .* uid", lambda: weir.alter(name, owner="ann")),
        (OSError, "discard=True", lambda: weir.alter(name, retain=0.001)),
        (TypeError, "a position", lambda: weir.Consumer(name, start=timedelta(hours=1))),
        (ValueError, "a group's name", lambda: weir.Consumer(name, group="")),
        (ValueError, "a group's name", lambda: weir.Worker(name, group="..")),
        (OSError, "not compacted", lambda: weir.get(name, "key")),
        (FileNotFoundError, "no group 'typo'", lambda: weir.delete_group(name, "typo")),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_a_job_that_was_compacted_away_gives_no_other_as_its_dead_letter(topic):
    name, dead = topic(compact=True), topic()
    with weir.Producer(name) as producer:
        producer.send(b"old", key=b"k")
        producer.send(b"new", key=b"k")
    with weir.Worker(name, group="g", dead_letter=dead) as worker:
        old, new = worker.poll(), worker.poll()
        assert worker.poll(0) is None
        weir.compact(name)
        worker.reject(old)
        worker.reject(new)
    with weir.Consumer(dead, to_end=True) as letters:
        assert [(each.value, each.headers["weir.offset"]) for each in letters] == [(b"new", b"1")]


def test_a_delayed_job_waits(topic):
    name = topic(preset="queue")
    with weir.Producer(name) as producer:
        producer.send(b"later", delay=timedelta(hours=1))
        producer.send(b"now")
    with weir.Worker(name, group="g") as worker:
        assert worker.poll().value == b"now" and worker.poll(0.05) is None
    assert [job.offset for job in weir.jobs(name, "g", state="delayed")] == [0]


@pytest.fixture
def logger():
    made = logging.Logger("shop.billing")  # noqa: LOG001 (it must not reach pytest's handlers)
    yield made
    for handler in made.handlers:
        handler.close()


def logged(name, *options):
    return [json.loads(line) for line in tap.weir("logs", name, "-o", "json", *options).splitlines()]


def test_a_handler_keeps_the_level_logger_and_exception(topic, logger, fork):
    name = topic(preset="log", max_record=1024)
    logger.addHandler(handler := weir.Handler(name))
    logger.info("é" * 3000)
    try:
        raise KeyError("missing")
    except KeyError:
        logger.exception("order %d", 17)
    handler.flush()
    assert fork(lambda: logger.warning("from a child"))() == 0
    tap.eventually(lambda: len(logged(name)) == 3)
    assert [line["severity"] for line in logged(name)] == [6, 3, 4]
    assert logged(name)[0]["value"] == "é" * 3000
    (error,) = logged(name, "-p", "err")
    tap.has(error["value"], "order 17", "KeyError: 'missing'")
    wanted = {"level": "ERROR", "logger": "shop.billing", "exception.type": "KeyError"}
    assert wanted.items() <= error["headers"].items()


def test_a_handler_never_blocks_and_says_what_it_dropped(topic, logger, capsys):
    name = topic(preset="log", size=512 << 10, when_full="block", hold_for="g")
    logger.addHandler(weir.Handler(name))
    for _ in range(3000):
        logger.info(os.urandom(1000).hex())
    assert tap.eventually(lambda: weir.describe(name).dropped) and not capsys.readouterr().err


def test_a_handler_outlives_a_restart(topic, logger):
    name = topic(preset="log")
    logger.addHandler(handler := weir.Handler(name))
    logger.info("before")
    tap.weir("stop")
    logger.info("during")
    tap.weir("start")
    logger.info("after")
    handler.flush()
    notice = "weir: dropped 1 records: the topic was unavailable"
    tap.eventually(lambda: [line["value"] for line in logged(name)] == ["before", notice, "after"])
