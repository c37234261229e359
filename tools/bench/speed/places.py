# SPDX-License-Identifier: GPL-2.0
"""Where links run: here, or in a guest. Run as a program, this is the guest's side."""

import json
import os
import platform
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import footprint
import logs
import peers
import transports
from brokers import Broker
from ends import TOP, Child, Failure, Figures, Link, Word, run
from transports import Load

TRANSPORTS: dict[str, Callable[[ExitStack, Load], Link]] = {
    opener.__name__: opener
    for opener in (
        transports.library, transports.direct, transports.staged, transports.appended,
        transports.write, transports.limit, transports.pipe, transports.unix, transports.file,
        transports.tmpfs, peers.aeron, peers.iceoryx2, peers.journald, peers.rsyslog, peers.redis,
        peers.kafka,
    )
}


class Bench:
    """The links that are open on this kernel. Each public method is a request."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._links: list[Link] = []
        # These outlast their links, since Kafka takes minutes to start and to warm up.
        self._broker_stack = ExitStack()
        self._brokers: dict[str, Broker] = {}

    def describe(self) -> dict[str, Any]:
        emulated = "WEIR_KO" in os.environ and os.environ["WEIR_ACCEL"] != "kvm"
        return {
            "label": "emulated" if emulated else "native",
            "module": transports.module_is_loaded(),
            "kernel": ".".join(platform.release().split(".")[:2]),
        }

    def open(self, transport: str, load: dict[str, Any]) -> int:
        broker = self._brokers.get(transport)
        opener = broker.connect if broker else TRANSPORTS[transport]
        self._links.append(opener(self._stack, Load(**load)))
        return len(self._links) - 1

    def lap(self, link: int, count: int, interval: int) -> Figures:
        figures = self._links[link].lap(count, interval)
        # So that the next lap does not pay for this one's dirty pages.
        os.sync()
        return figures

    def work(self, link: int, count: int, laps: int) -> Figures:
        return self._links[link].work(count, laps)

    def close(self) -> None:
        self._links.clear()
        self._stack.close()

    def start_broker(self, name: str, synced: bool = False) -> float:
        """Its name is then a transport. Gives the seconds until it had carried a record."""
        self._brokers[name] = Broker(self._broker_stack, name, synced)
        return self._brokers[name].first_record

    def cost(self, broker: str, link: int, count: int) -> Figures:
        return self._brokers[broker].cost(self._links[link], count)

    def idle_connections(self, broker: str, count: int) -> Figures:
        return self._brokers[broker].idle_connections(count)

    def stop_brokers(self) -> None:
        self._brokers.clear()
        self._broker_stack.close()

    def python(self, path: str, *arguments: str) -> Any:
        environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
        program = TOP / "tools" / "bench" / "ends" / "binding.py"
        return json.loads(run("/usr/bin/python3", "-B", program, *arguments, env=environment))

    overhead = staticmethod(footprint.overhead)
    memory = staticmethod(footprint.memory)
    search_logs = staticmethod(logs.search)
    collect_logs = staticmethod(logs.collect)


class Place:
    def __init__(self) -> None:
        self.bench = Bench()

    def ask(self, request: str, *arguments: Any) -> Any:
        return getattr(self.bench, request)(*arguments)


class Guest(Place):
    """Boots at the first request, and lasts as long as `stack`."""

    def __init__(self, stack: ExitStack, *environment: str) -> None:
        self.stack = stack
        self.command: list[Word] = [
            "env", f"WEIR_CACHE={peers.cache()}", *environment, TOP / "selftests" / "vm" / "run",
            "--no-build", "--timeout", "0", "--memory", "4G", "--disk-size", "16G", "--",
            sys.executable, "-B", __file__,
        ]
        self.agent: Child | None = None

    def ask(self, request: str, *arguments: Any) -> Any:
        self.agent = self.agent or Child(self.stack, self.command)
        self.agent.tell(json.dumps([request, *arguments]))
        answer = self.agent.hear()
        if "failure" in answer:
            raise Failure(answer["failure"])
        return answer["result"]


def serve() -> None:
    place = Place()
    print("{}", flush=True)
    for line in sys.stdin:
        try:
            answer = {"result": place.ask(*json.loads(line))}
        except (Failure, OSError) as failure:
            answer = {"failure": str(failure)}
        print(json.dumps(answer), flush=True)
    place.ask("close")


if __name__ == "__main__":
    serve()
